# For KubeRay. docs/cluster.md says what to change. The driver runs on the head, so only the head has the store's keys.
apiVersion: v1
kind: ConfigMap
metadata: {name: scenario}
data:
  scenario.yaml: |
    name: overnight
    samples: 25000
    scene: {layout: {choice: [residential, urban, parking_lot]}}
    rig: {preset: surround4}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: scenario-gen}
spec:
  entrypoint: scenario-gen generate /scenario/scenario.yaml -o s3://your-bucket/overnight --address auto
  # Each retry gets a new cluster, and resumes from the finished samples.
  backoffLimit: 5
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: &pod {runAsNonRoot: true, runAsUser: 1000}
          nodeSelector: &architecture {kubernetes.io/arch: amd64}
          containers:
            - name: head
              image: &image scenario-gen:cpu
              securityContext: &container {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              envFrom: [{secretRef: {name: scenario-gen-store}}]
              resources: {requests: {cpu: "2", memory: 8Gi}, limits: {memory: 8Gi}}
              volumeMounts: [{name: scenario, mountPath: /scenario}]
          volumes: [{name: scenario, configMap: {name: scenario}}]
    workerGroupSpecs:
      - groupName: cpu
        replicas: 4
        minReplicas: 0
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            securityContext: *pod
            nodeSelector: *architecture
            containers:
              - name: worker
                image: *image
                securityContext: *container
                resources: {limits: {cpu: "8", memory: 16Gi}}
