"""Numba functions over plain arrays, and the runner that spreads them over threads."""
