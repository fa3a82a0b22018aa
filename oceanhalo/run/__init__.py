"""Simulation: the clock, schedules, progress and run files."""
