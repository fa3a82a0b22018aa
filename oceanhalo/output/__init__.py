"""HDF5 frames and checkpoints, and reading them back."""
