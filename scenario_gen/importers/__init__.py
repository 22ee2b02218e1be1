"""Importers that convert real drives into datasets, with 2D labels derived from their 3D labels."""
