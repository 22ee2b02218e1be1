# The rendered panoramas that the bundled Dream360 checkpoint is trained on.
seed: 2000
samples: 1700
splits: {train: 0.94, val: 0.06}
scene:
  layout: {choice: [urban, intersection, residential, parking_lot, garage], weights: [6, 4, 6, 3, 1]}
  traffic: {uniform: [0.5, 1.4]}
rig:
  ego_body: false
  cameras:
    - name: sphere
      lens: {model: equirectangular, fov_deg: 360, size_px: [1024, 512]}
      position_m: [1.4, 0, {uniform: [0.8, 1.9]}]
conditions:
  time: {choice: [day, dusk, night], weights: [14, 2, 4]}
  weather: {choice: [clear, overcast, rain, snow, fog], weights: [11, 5, 2, 1, 1]}
sensor:
  exposure_ev: {normal: [0, 0.3]}
  white_balance_k: {normal: [6400, 500]}
  saturation: {uniform: [0.7, 1.2]}
  contrast: {uniform: [0.9, 1.3]}
  jpeg_quality: 86
