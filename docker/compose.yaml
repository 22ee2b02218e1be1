# docs/cluster.md says how to use this. Only FiftyOne's port is published, and only to this machine.
name: scenario-gen

x-product: &product
  image: scenario-gen:cpu
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  platform: linux/amd64  # embreex publishes no wheel for Linux on arm64
  init: true
  shm_size: 2g
  environment: &ray
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set it to a long random text}

# The workers see none of this directory.
x-with-data: &with-data
  user: ${OWNER:-1000}
  volumes: [{type: bind, source: "${DATA:-..}", target: /data}]

services:
  head:
    <<: *product
    command: [ray, start, --block, --head, --num-cpus=0, --include-dashboard=false, --ray-client-server-port=10001]
    healthcheck:
      test: [CMD, ray, health-check, --address=127.0.0.1:6379]
      interval: 10s
      retries: 12

  worker:
    <<: *product
    command: [ray, start, --block, "--address=head:6379", "--num-cpus=${WORKER_CPUS:-2}"]
    depends_on: &head {head: {condition: service_healthy}}
    deploy: {replicas: 2}
    restart: unless-stopped

  generate:
    <<: [*product, *with-data]
    entrypoint: [scenario-gen, generate, "--address=ray://head:10001"]
    environment:
      <<: *ray
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_ENDPOINT_URL:
    depends_on: *head
    profiles: [generate]

  mongodb:
    image: mongo:8
    networks: [database]
    volumes: ["reviews:/data/db"]
    healthcheck:
      test: [CMD, mongosh, --quiet, --eval, "db.runCommand({ping: 1})"]
      interval: 10s
    profiles: [review]

  fiftyone:
    <<: [*product, *with-data]
    command: [scenario-gen, review, "${DATASET:-out/quickstart}", --host=0.0.0.0]
    environment: {FIFTYONE_DATABASE_URI: "mongodb://mongodb:27017"}
    networks: [default, database]
    ports: ["127.0.0.1:5151:5151"]
    depends_on: {mongodb: {condition: service_healthy}}
    profiles: [review]

networks:
  database: {internal: true}

volumes:
  reviews:
