"""Approximate inverses that speed up iteration."""
