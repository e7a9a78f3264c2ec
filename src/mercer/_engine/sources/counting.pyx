"""The base of tile sources whose entries may lie beyond float64."""

import numpy as np


cdef class Counting(Source):
    """Subclasses pass each entry through `report`. One that overflows is infinite."""

    def shifted(self, left, right):
        """Divide the entry (i, j) by 2^(left[i] + right[j])."""
        if (len(left), len(right)) != self.shape:
            raise TypeError("There must be one shift for each row and each column.")
        self.left, self.right = (np.ascontiguousarray(side, np.int64) for side in (left, right))
        self.is_shifted = True
        return self

    def exponents(self):
        """Give each entry's binary exponent in its place."""
        self.gives_exponents = True
        return self

    cdef double report(self, Wide count, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
        if self.gives_exponents:
            return count.exponent
        return count.over(self.left[row] + self.right[col] if self.is_shifted else 0)
