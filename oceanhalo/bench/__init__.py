"""The scaling benchmark."""
