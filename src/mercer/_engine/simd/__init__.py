"""The vector loops, compiled for each instruction set."""
