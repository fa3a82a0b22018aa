"""Scaling campaigns: the benchmark as one job for each count of nodes and ranks."""
