from mercer.kernels._strings import AllSubsequences, GapWeighted, Spectrum

__all__ = ["AllSubsequences", "GapWeighted", "Spectrum"]
