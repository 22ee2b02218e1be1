"""Renderers, which turn a sampled scene into linear radiance."""
