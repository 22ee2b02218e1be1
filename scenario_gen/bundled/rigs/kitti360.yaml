# The two side fisheyes of the KITTI-360 car, from its published calibration.
ego_size_m: [4.6, 1.85, 1.5]
cameras:
  - name: image_02
    lens:
      model: mei
      size_px: [1400, 1400]
      focal_px: [1336.322, 1335.788]
      center_px: [716.943, 705.765]
      xi: 2.213405
      k: [0.016798, 1.654877]
      p: [0.00042224, 0.00042462]
    position_m: [0.7264, 0.45, 2.0086]
    yaw_deg: 91.762
    pitch_deg: 0.583
    roll_deg: -0.219
  - name: image_03
    lens:
      model: mei
      size_px: [1400, 1400]
      focal_px: [1485.439, 1484.948]
      center_px: [698.883, 698.145]
      xi: 2.553514
      k: [0.04937, 4.506846]
      p: [0.00134777, -0.0007034]
    position_m: [0.7017, -0.4464, 2.0152]
    yaw_deg: -91.444
    pitch_deg: -0.044
    roll_deg: 0.034
