"""k-means in feature space."""
