"""Particles that move between ranks, and their painting onto fields and reading out of them."""
