"""Solvers, which see a matrix only through the operator protocol."""
