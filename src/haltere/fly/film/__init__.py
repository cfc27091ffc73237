"""Filming a simulation."""
