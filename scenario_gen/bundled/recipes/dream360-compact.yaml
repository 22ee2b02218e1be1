# The bundled Dream360. Name the directories with --set "dataset=[RENDERS, REAL_PANORAMAS]".
model: dream360
shares: [5, 1]
stages:
  target: {steps: 7000, batch: 12, save_every: 2000}
  condition: {steps: 1200, batch: 12, save_every: 2000}
  transformer: {steps: 7000, batch: 24, learning_rate: 3e-3, save_every: 2500}
  refinement: {steps: 3500, batch: 6, crop_px: 256, learning_rate: 1e-3, critic_from: 0.05, save_every: 1500}
