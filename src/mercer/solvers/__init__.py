"""Linear algebra on a lazy kernel matrix."""
