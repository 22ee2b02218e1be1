"""Formats that are derived from a dataset's records."""
