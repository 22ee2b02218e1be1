# The bundled MPI-JPEG networks. Name the directories with --set dataset=DIR --set "photographs=[DIR]".
model: mpi-jpeg
stages:
  codec: {steps: 7000, batch: 16, crop_px: 160, compile: true, save_every: 1500}
