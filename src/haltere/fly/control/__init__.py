"""Walking: recorded steps, oscillators and reflexes."""
