"""The training stages of each model."""
