"""Scenes from real data."""
