# A child crosses just ahead of the car, by day and by night.
name: quickstart
seed: 3
samples: 2
splits: {train: 0.5, val: 0.5}
scene: {source: procedural, layout: residential}
rig: {preset: surround4, width_px: 640}
edits:
  - add: {class: car, name: parked, at: [8.8, -2.6]}
  - add: {class: person, name: child, height_m: 1.15, at: [{uniform: [4.9, 5.4]}, {uniform: [0.1, 0.8]}], yaw_deg: 90}
conditions:
  time: {sweep: [day, night]}
require:
  - {actor: child, camera: front, visible_fraction: [0.5, 1]}
