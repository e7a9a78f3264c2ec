"""Samples of each kind, checked and read."""
