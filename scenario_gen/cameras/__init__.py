"""Lenses, rigs, calibration files and the warp between lenses."""
