"""Matrices that can fill any tile of themselves."""
