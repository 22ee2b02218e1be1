"""Readers of calibration files, one module per tool."""
