"""The SyntheOcc-FE, MIVIFI and ControlNet renderers, and the verification of their labels."""
