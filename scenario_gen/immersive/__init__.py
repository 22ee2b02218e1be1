"""Immersive outputs: 360° panoramas, and multiplane images (MPIs) embedded in JPEGs."""
