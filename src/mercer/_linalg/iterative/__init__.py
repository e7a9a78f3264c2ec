"""Solvers that only multiply by the matrix."""
