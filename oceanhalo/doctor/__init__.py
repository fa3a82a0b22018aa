"""Checks of a machine and a launch, each with its remedy."""
