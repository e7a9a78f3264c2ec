"""The mathematics of each estimator, on checked input."""
