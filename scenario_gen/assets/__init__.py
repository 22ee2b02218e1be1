"""Procedural meshes and textures, and the readers of glTF and OBJ files."""
