# Domain A of MIVIFI's experiment, like KITTI-360: two fisheyes, by day, dry, with no people.
seed: 4000
samples: 100
splits: {train: 1}
scene:
  layout: {choice: [residential, urban, intersection]}
rig: {preset: kitti360, width_px: 320}
edits:
  - remove: {class: person}
  - remove: {class: cyclist}
  - remove: {class: motorcyclist}
  - remove: {class: scooter_rider}
  - remove: {class: wheelchair_user}
conditions: {time: day, weather: clear}
outputs: [scene]
