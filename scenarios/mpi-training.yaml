# What the bundled MPI-JPEG networks are trained on: the paper's 512 × 288 pinhole images, looking every way.
seed: 3000
samples: 200
splits: {train: 1}
scene:
  layout: {choice: [urban, intersection, residential, parking_lot, garage], weights: [6, 4, 6, 3, 1]}
  traffic: {uniform: [0.6, 1.5]}
rig:
  ego_body: false
  cameras:
    - name: a
      lens: &lens {model: pinhole, size_px: [512, 288], focal_px: [249, 249]}
      position_m: [3, 0, &height {uniform: [0.7, 1.8]}]
      yaw_deg: {uniform: [-45, 45]}
      pitch_deg: &pitch {choice: [{normal: [3, 8]}, {uniform: [-60, 90]}], weights: [6, 1]}
    - {name: b, lens: *lens, position_m: [1, 0.5, *height], yaw_deg: {uniform: [45, 135]}, pitch_deg: *pitch}
    - {name: c, lens: *lens, position_m: [0, 0, *height], yaw_deg: {uniform: [135, 225]}, pitch_deg: *pitch}
    - {name: d, lens: *lens, position_m: [1, -0.5, *height], yaw_deg: {uniform: [225, 315]}, pitch_deg: *pitch}
edits:
  - add: {class: &kind {choice: [person, cyclist, pram, bollard], weights: [5, 2, 1, 1]}, at: [{uniform: [4.6, 7]}, {uniform: [-2, 2]}], yaw_deg: &any {uniform: [0, 360]}}
  - add: {class: *kind, at: [{uniform: [-5, -2]}, {uniform: [-2, 2]}], yaw_deg: *any}
  - add: {class: *kind, at: [{uniform: [0, 3]}, {choice: [{uniform: [2, 4]}, {uniform: [-4, -2]}]}], yaw_deg: *any}
conditions:
  time: {choice: [day, dusk, night], weights: [12, 2, 5]}
  weather: {choice: [clear, overcast, rain, snow, fog], weights: [11, 4, 2, 1, 1]}
sensor: {jpeg_quality: 100}
outputs: [range, scene]
