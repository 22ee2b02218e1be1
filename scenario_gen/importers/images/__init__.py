"""Imports a user's own calibrated images or videos."""
