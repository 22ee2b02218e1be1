"""Procedural layouts and edits."""
