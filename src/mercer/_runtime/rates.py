"""How fast the machine is: the one table behind every estimate of a cost.

Each rate is in seconds on one thread, measured on a Zen 3 core with AVX2. No estimate reads a
clock, so a computation takes the same path on every run.
"""

MULTIPLY = 4.8e-11  # one float64 multiplication inside a large BLAS call
READ = 8e-10  # one float64 from memory
SPARSE_MULTIPLY = 1e-9  # one stored entry of a SciPy sparse matrix, times one column
ARRAY_PASS = 2e-9  # one entry of a NumPy operation that makes a new array
PYTHON_CALL = 1e-5  # a short function of a few NumPy calls
