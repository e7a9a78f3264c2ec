"""The public functions on whole matrices."""
