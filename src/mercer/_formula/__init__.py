"""Formulas as data, and the metrics that they start from."""
