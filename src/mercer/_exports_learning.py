from mercer import geometry
from mercer.estimators._kmeans import KernelKMeans

__all__ = ["KernelKMeans", "geometry"]
