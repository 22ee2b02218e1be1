"""The one diffusion model behind SyntheOcc-FE and MIVIFI, compact or on Stable Diffusion."""
