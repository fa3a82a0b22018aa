"""Shallow water: the models ShallowWater and Inundation, their forcing, run files, benchmarks and pictures."""
