"""The fly's body: its measurements, its options and its MuJoCo model."""
