# Dream360 at the paper's size, on any directory of panoramas: --set dataset=DIR
# The steps are the paper's 30 and 20 epochs of SUN360, and the rate is its 4.5e-6 for each image of a batch.
model: dream360
perceptual: facebook/dinov2-small
network:
  target: &vqgan {widths: [128, 128, 256, 256, 512], blocks: [2, 2, 2, 2, 2]}
  condition: *vqgan
  mapping: *vqgan
  code_width: 256
  layers: 24
  heads: 16
  width: 1024
  refiner: *vqgan
stages:
  target: &stage
    {steps: 360000, batch: 4, optimiser: adamw, learning_rate: 1.8e-5, critic_learning_rate: 1.8e-5, decay: 0,
     critic_width: 64, critic_from: 0.14, save_every: 5000, losses: {adversarial: 0.8}}
  condition: *stage
  transformer: {steps: 240000, batch: 4, optimiser: adamw, learning_rate: 1.8e-5, decay: 0, save_every: 5000}
  refinement: *stage
