# The paper's networks, which hide the planes with no carriers and restore all 128 channels: --set dataset=DIR
# Its text does not say which weight belongs to which loss, so these have not been tuned.
model: mpi-jpeg
perceptual: facebook/dinov2-small
network:
  embedding: {widths: [64, 128, 256], blocks: [2, 1, 4]}
  restoration: {widths: [64], blocks: [8]}
  fusion_width: 64
  carriers: 0
  head: planes
move_m: 0.5
turn_deg: 8
stages:
  codec:
    steps: 300000
    batch: 4
    optimiser: adamw
    learning_rate: 2e-4
    critic_learning_rate: 2e-4
    critic_width: 64
    save_every: 5000
    losses: {picture: 160, perceptual: 6, frequency: 0.3, adversarial: 0.05, planes: 30, render: 100, excess_db: 0, levels: 0, render_db: 0}
