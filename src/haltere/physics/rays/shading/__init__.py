"""From what rays have met to its colour."""
