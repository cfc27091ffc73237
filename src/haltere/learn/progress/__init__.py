"""What a training shows of itself: its history, faults, metrics and curves."""
