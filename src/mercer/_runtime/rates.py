"""How fast the machine is: the one table behind every estimate of a cost.

Each rate is in seconds on one thread, measured on a Zen 3 core with AVX2. No estimate reads a
clock, so a computation takes the same path on every run.
"""

# Libraries
MULTIPLY = 4.8e-11  # one float64 multiplication inside a large BLAS call
SPARSE_MULTIPLY = 1e-9  # one stored entry of a SciPy sparse matrix, times one column
ARRAY_PASS = 2e-9  # one entry of a NumPy operation that makes a new array
PYTHON_CALL = 1e-5  # a short function of a few NumPy calls
CALLBACK_ENTRY = 1e-7  # a guess at one entry of a block that a Python function computes
DECIMAL_MULTIPLY = 3e-7  # a product of `decimal` numbers of 100 digits, added to a sum
THREAD_WAKE = 2e-5  # waking one of OpenMP's threads

# Memory
READ = 8e-10  # one float64 from memory
FIRST_WRITE = 1.5e-9  # one float64 to new memory, whose pages the system must clear first
TILE_PASS = 5e-10  # one entry of a tile that is copied or scanned
GATHER = 2e-9  # one entry that is found through an index

# The engine's loops, in cache
VECTOR_ADD = 1e-10  # one float64 of a vector loop that only adds or stores
ARITHMETIC = 2.4e-10  # one float64 through a step of a formula, such as a product or a root
ELEMENTARY_FUNCTION = 8e-10  # the same for exp, log, tanh or sin
SPECIAL_FUNCTION = 5e-9  # the same for a tabulated function, such as Bessel's
LOOP_STEP = 3.5e-10  # one pass of an inner loop, on a scalar or on a whole vector register
COMPILED_CALL = 1e-8  # a compiled function that has a little to set up

# Where BLAS overtakes the engine's loops for a metric; docs/performance.md has the method.
BLAS_DISTANCE_FEATURES = {"baseline": 10, "avx2": 112, "avx512": 32}  # by instruction set
BLAS_DOT_FEATURES = {"baseline": 4, "avx2": 256, "avx512": 64}
BLAS_MULTIPLICATIONS = 2e7  # preparing for BLAS costs as much as this many direct ones
BLAS_DISTANCE_PAIRS = 50_000  # these repay the search for a centre, which probes 4,096 pairs
