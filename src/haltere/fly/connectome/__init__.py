"""The fly's visual system, wired as in the connectome of Lappalainen et al. (2024)."""
