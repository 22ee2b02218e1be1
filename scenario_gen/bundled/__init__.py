"""Rigs, training recipes and checkpoints that ship in the wheel."""
