"""Many simulations of one MuJoCo model. Knows nothing of rewards or episodes."""
