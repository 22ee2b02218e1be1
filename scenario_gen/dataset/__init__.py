"""The on-disk form of a dataset."""
