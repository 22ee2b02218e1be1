# Four 195° fisheyes: in the grille, under the mirrors and above the rear plate.
ego_size_m: [4.6, 1.85, 1.5]
follows_ego: true
cameras:
  - name: front
    lens: &fisheye {model: equidistant, fov_deg: 195, size_px: [960, 768]}
    position_m: [3.72, 0, 0.68]
    pitch_deg: 15
  - {name: left, lens: *fisheye, position_m: [2.0, 1.05, 1.0], yaw_deg: 90, pitch_deg: 30}
  - {name: rear, lens: *fisheye, position_m: [-0.96, 0, 0.88], yaw_deg: 180, pitch_deg: 25}
  - {name: right, lens: *fisheye, position_m: [2.0, -1.05, 1.0], yaw_deg: -90, pitch_deg: 30}
