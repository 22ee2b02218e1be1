"""Readers of glTF and OBJ files, and the conversion of their surfaces to a `Mesh`."""
