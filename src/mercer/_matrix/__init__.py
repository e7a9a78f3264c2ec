"""The operator protocol, and a class for each structure of matrix."""
