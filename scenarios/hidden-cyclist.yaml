# Edging out past a van as a cyclist crosses from behind it (after Euro NCAP's CBNAO, from standstill).
# The van is 1 m beside the ego, and the path 2.5 m ahead of the bumper. The front camera has to see sideways.
samples: 20
scene: {layout: intersection, junction_m: 11}
rig: surround4
edits:
  - remove: {near: [6, -5], within_m: 12}
  - add: {class: car, name: van, asset: van, size_m: [5.2, 2, 2.2], at: [2.3, -2.93]}
  - add: {class: cyclist, name: cyclist, at: [6.18, {uniform: [-6, -4.7]}], yaw_deg: 90, speed_kmh: {sweep: [10, 15, 20]}}
time_s: 0.1   # short enough for one start position to leave the rider partly hidden at all three speeds
require:
  - {actor: cyclist, camera: front, visible_fraction: [0.3, 0.9]}
