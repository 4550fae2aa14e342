"""Measures smoothness and noise along a trajectory."""
