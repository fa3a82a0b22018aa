"""The heat equation. It is the smallest application, and the one to copy for a new model."""
