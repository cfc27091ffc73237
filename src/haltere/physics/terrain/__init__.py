"""Uneven ground: a grid of tiles, made of one height field and of solids that stand on it."""
