from mercer import geometry
from mercer.estimators._discriminant import KernelDiscriminantAnalysis
from mercer.estimators._kmeans import KernelKMeans

__all__ = ["KernelDiscriminantAnalysis", "KernelKMeans", "geometry"]
