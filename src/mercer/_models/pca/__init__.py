"""Principal components in feature space (Schölkopf, Smola and Müller, 1998)."""
