# The bundled checkpoint of both renderers. Name the dataset with --set dataset=DIR.
model: [syntheocc-fe, mivifi]
network: {steps: 12}
class_balance: 0.6
object_weight: 3
mirror: true
stages:
  decoder: {steps: 1500, batch: 16, crop_px: 192}
  denoiser: {steps: 12000, batch: 32, crop_px: 320, compile: true, save_every: 2000}
  distillation: {steps: 1500, batch: 16, crop_px: 320, optimiser: adamw, learning_rate: 1e-3, weight_decay: 0, ema: 0.99}
