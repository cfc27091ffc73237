"""Managed tasks on MuJoCo Warp and torch, in which no step waits for the device."""
