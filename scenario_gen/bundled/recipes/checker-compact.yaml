# The bundled checker and segmenter. Name the dataset with --set dataset=DIR.
model: checker
stages:
  checker: {steps: 9000, batch: 32, crop_px: 256, compile: true, save_every: 2000}
