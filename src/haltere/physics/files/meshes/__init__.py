"""Meshes and textures in the forms that MuJoCo reads."""
