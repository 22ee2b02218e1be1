# The six pinholes of a nuScenes car, rounded to a pixel, a centimeter and a tenth of a degree.
ego_size_m: [4.08, 1.73, 1.4]
cameras:
  - name: CAM_FRONT
    lens: {model: pinhole, size_px: [1600, 900], focal_px: [1266, 1266], center_px: [816, 492]}
    position_m: [1.7, 0.02, 1.51]
    yaw_deg: 0.3
    pitch_deg: 0.3
    roll_deg: -0.0
  - name: CAM_FRONT_RIGHT
    lens: {model: pinhole, size_px: [1600, 900], focal_px: [1261, 1261], center_px: [808, 495]}
    position_m: [1.55, -0.49, 1.5]
    yaw_deg: -56.4
    pitch_deg: 0.8
    roll_deg: 0.5
  - name: CAM_BACK_RIGHT
    lens: {model: pinhole, size_px: [1600, 900], focal_px: [1260, 1260], center_px: [807, 501]}
    position_m: [1.01, -0.48, 1.56]
    yaw_deg: -110.8
    pitch_deg: 0.9
    roll_deg: 0.6
  - name: CAM_BACK
    lens: {model: pinhole, size_px: [1600, 900], focal_px: [809, 809], center_px: [829, 482]}
    position_m: [0.03, 0.0, 1.58]
    yaw_deg: 179.9
    pitch_deg: -1.0
    roll_deg: 0.2
  - name: CAM_BACK_LEFT
    lens: {model: pinhole, size_px: [1600, 900], focal_px: [1257, 1257], center_px: [792, 493]}
    position_m: [1.04, 0.48, 1.59]
    yaw_deg: 108.6
    pitch_deg: 0.9
    roll_deg: -0.2
  - name: CAM_FRONT_LEFT
    lens: {model: pinhole, size_px: [1600, 900], focal_px: [1273, 1273], center_px: [827, 480]}
    position_m: [1.52, 0.49, 1.51]
    yaw_deg: 55.2
    pitch_deg: -0.1
    roll_deg: 0.1
