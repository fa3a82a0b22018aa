"""Gradients in reverse mode: the tape, its checkpoints, and the sweep back through it."""
