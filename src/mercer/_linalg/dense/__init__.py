"""Solvers that store the matrix."""
