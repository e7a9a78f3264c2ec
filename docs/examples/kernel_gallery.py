"""Draw docs/images/kernel_gallery.png: each kernel on one feature, as k(x, 1) against x."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from mercer import kernels as k

GALLERY = [
    *[k.Linear(), k.Polynomial(), k.Sigmoid(coef0=-2), k.Tanimoto(), k.Gaussian()],
    *[k.Exponential(), k.Matern(), k.RationalQuadratic(), k.Cauchy(), k.StudentT()],
    *[k.InverseMultiquadric(), k.Multiquadric(), k.Power(), k.Log(), k.Circular()],
    *[k.Spherical(), k.BSpline(), k.Periodic(period=1.5), k.Wave(0.2), k.Bessel(6)],
    *[k.Wavelet(0.5), k.Spline(), k.HistogramIntersection(), k.Chi2()],
    k.Gaussian(0.2) * k.Periodic(),
]


def draw():
    x = np.linspace(0, 4, 401)[:, None]
    figure, axes = plt.subplots(5, 5, figsize=(11, 7), sharex=True, layout="constrained")
    for kernel, axis in zip(GALLERY, axes.flat, strict=True):
        axis.axvline(1, color="0.85", linewidth=1)
        axis.plot(x, kernel(x, [[1]]))
        axis.set_title(repr(kernel).replace("gamma=", ""), fontsize=9)
        axis.tick_params(labelsize=7)
        axis.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("x")
    figure.supylabel("k(x, 1)")
    return figure


if __name__ == "__main__":
    draw().savefig(Path(__file__).parents[1] / "images" / "kernel_gallery.png", dpi=80)
