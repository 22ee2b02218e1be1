# Turning left across a pedestrian (after Euro NCAP's CPTA): a 9 m radius at 10 km/h, and a walker at 5 km/h
# 9.5 m from the road's center line. The front and the left camera show one `instance`.
samples: 20
scene: {layout: intersection, junction_m: 7.4}
rig: surround4
ego: {speed_kmh: 10, turn_radius_m: 9}
edits:
  - remove: {near: [6, 6], within_m: 55}   # or traffic would drive into the scene during the turn
  - add: {class: person, name: walker, at: [{uniform: [2.8, 3.4]}, 11.2], speed_kmh: 5}
time_s: {sweep: [0, 2, 3.8]}
require:
  - {actor: walker, camera: left, visible_fraction: [0.5, 1]}
