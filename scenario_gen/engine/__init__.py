"""Runs work items through a list of stages, on Ray or locally. It knows nothing of scenes."""
