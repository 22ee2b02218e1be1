# Domain B of MIVIFI's experiment, like nuScenes: six perspective cameras, with night, rain and people.
seed: 5000
samples: 100
splits: {train: 1}
scene:
  layout: {choice: [residential, urban, intersection]}
rig: {preset: nuscenes, width_px: 192}
edits:
  - add: {class: person, at: [{uniform: [5, 9]}, {uniform: [-3, 3]}], yaw_deg: &any {uniform: [0, 360]}}
  - add: {class: person, at: [{uniform: [-6, -3]}, {uniform: [-3, 3]}], yaw_deg: *any}
  - add: {class: person, at: [{uniform: [-2, 4]}, {uniform: [3, 6]}], yaw_deg: *any}
  - add: {class: person, at: [{uniform: [-2, 4]}, {uniform: [-6, -3]}], yaw_deg: *any}
conditions:
  choice: [{time: day, weather: clear}, {time: night, weather: clear}, {time: day, weather: rain}]
outputs: [scene]
