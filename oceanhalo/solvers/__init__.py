"""Elliptic solves."""
