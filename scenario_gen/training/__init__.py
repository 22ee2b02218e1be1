"""Training of the generator's models: one loop, and a data module and stages for each model."""
