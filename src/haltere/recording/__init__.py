"""Writing episodes to an HDF5 file, and playing them again."""
