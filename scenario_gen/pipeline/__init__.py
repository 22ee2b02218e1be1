"""From a scenario to samples, as plain functions."""
