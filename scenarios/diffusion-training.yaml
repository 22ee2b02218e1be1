# What the bundled diffusion model, checker and segmenter are trained on: every layout, class, time and weather,
# through varied lenses and mountings.
seed: 1000
samples: 900
splits: {train: 1}
scene:
  layout: {choice: [urban, intersection, residential, parking_lot, garage, empty], weights: [6, 4, 6, 3, 1.5, 0.5]}
  traffic: {uniform: [0.6, 1.5]}
rig:
  weights: [4, 1, 4]
  choice:
    - {preset: surround4, width_px: 520}
    - cameras:
        - {name: a, lens: &wide {model: equidistant, fov_deg: 185, size_px: [440, 440]}, position_m: [0.7, 0.5, 1.9], yaw_deg: 90}
        - {name: b, lens: *wide, position_m: [0.7, -0.5, 1.9], yaw_deg: -90}
        - {name: c, lens: &narrow {model: pinhole, fov_deg: 90, size_px: [440, 440]}, position_m: [2, 0, 1.55]}
        - {name: d, lens: *narrow, position_m: [-0.9, 0, 1.55], yaw_deg: 180}
    - ego_body: false
      cameras:
        - name: a
          lens: &lens {model: equidistant, fov_deg: {choice: [130, 170, 200, 225]}, size_px: [440, 440]}
          position_m: [3, 0, &height {uniform: [0.5, 2.4]}]
          yaw_deg: {uniform: [-45, 45]}
          pitch_deg: &pitch {uniform: [-8, 40]}
          roll_deg: &roll {normal: [0, 3]}
        - {name: b, lens: *lens, position_m: [1, 1, *height], yaw_deg: {uniform: [45, 135]}, pitch_deg: *pitch, roll_deg: *roll}
        - {name: c, lens: *lens, position_m: [-1, 0, *height], yaw_deg: {uniform: [135, 225]}, pitch_deg: *pitch, roll_deg: *roll}
        - {name: d, lens: *lens, position_m: [1, -1, *height], yaw_deg: {uniform: [225, 315]}, pitch_deg: *pitch, roll_deg: *roll}
edits:
  - add:
      class: person
      age_years: &age {choice: [{uniform: [2, 12]}, {uniform: [13, 85]}], weights: [1, 2]}
      pose: &pose {choice: [walk, stand, run, crouch, sit, lie], weights: [12, 8, 3, 1, 1, 1]}
      at: [{uniform: [4.8, 9]}, {uniform: [-3.5, 3.5]}]
      yaw_deg: &any {uniform: [0, 360]}
  - add: {class: person, age_years: *age, pose: *pose, at: [{uniform: [-6, -2]}, {uniform: [0.3, 3]}], yaw_deg: *any}
  - add:
      class: &rare
        choice: [person, cyclist, motorcyclist, bicycle, motorcycle, scooter_rider, scooter, wheelchair_user, wheelchair, pram, dog, cone, bollard,
                 trolley, barrier, chain, tow_bar]
        weights: [3, 3, 2, 1, 1, 1, 1, 1, 0.5, 1.5, 1.5, 1.5, 1, 1.5, 1.5, 1, 1]
      at: [{uniform: [-1, 4]}, {uniform: [2.4, 4]}]
      yaw_deg: *any
  - add: {class: *rare, at: [{uniform: [-1, 4]}, {uniform: [-4, -2.4]}], yaw_deg: *any}
  - add: {class: *rare, at: [{uniform: [-6, -2.6]}, {uniform: [-3, -0.8]}], yaw_deg: *any}
  - add:
      class: {choice: [car, truck, bus], weights: [4, 1, 1]}
      asset: {choice: [default, box], weights: [6, 1]}
      at: [{choice: [{uniform: [15, 24]}, {uniform: [-22, -13]}]}, {uniform: [-3, 6]}]
      yaw_deg: {normal: [0, 20]}
  # Blocks like those of real occupancy grids, in every fifth scene. In the others they lie under the ground.
  - choice:
      - fill: {class: other, min_m: [0, 0, -3], max_m: [1, 1, -2]}
      - fill: {class: {choice: [vegetation, building, other]}, min_m: [{uniform: [-12, -2]}, {uniform: [-14, -9]}, 0], max_m: [{uniform: [-1, 8]}, {uniform: [-8, -6]}, {uniform: [0.4, 6]}]}
    weights: [4, 1]
conditions:
  time: {choice: [day, dusk, night], weights: [11, 3, 6]}
  weather: {choice: [clear, overcast, rain, snow, fog], weights: [9, 3, 4, 2, 2]}
sensor: {jpeg_quality: 97}
outputs: [scene, semantic, instance]
