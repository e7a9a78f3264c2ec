"""Kernels on rows of numbers or categories."""
