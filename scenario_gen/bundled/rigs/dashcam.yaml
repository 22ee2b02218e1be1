# One pinhole that faces forward above the hood.
ego_size_m: [4.6, 1.85, 1.5]
follows_ego: true
cameras:
  - {name: front, lens: {model: pinhole, fov_deg: 65, size_px: [1280, 720]}, position_m: [2.1, 0, 1.26]}
