"""Running a model: Simulation, the experiments that run files become, and the base of the benchmark's cases."""
