"""Comparing a real robot's log with its simulation, and fitting the simulation to it."""
