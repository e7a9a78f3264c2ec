"""Kernel ridge regression: each form of its equations, and the one test of a result."""
