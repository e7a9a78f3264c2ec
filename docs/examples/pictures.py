"""Draws the pictures of estimators.md into a folder: python pictures.py FOLDER."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_circles

import mercer

rng = np.random.default_rng(0)


def ridge(figure):
    x = np.concatenate([rng.uniform(-4, -0.5, 25), rng.uniform(2, 4, 15)])
    y = np.sin(1.5 * x) + rng.normal(0, 0.2, len(x))
    model = mercer.KernelRidge(0.2**2, kernel="rbf", gamma=0.5).fit(x[:, None], y)
    grid = np.linspace(-5, 5, 300)
    mean, std = model.predict(grid[:, None], return_std=True)
    axes = figure.subplots()
    axes.fill_between(grid, mean - 2 * std, mean + 2 * std, alpha=0.25, label="2 std")
    axes.plot(grid, mean, label="fit")
    axes.plot(x, y, "k.", label="samples")
    axes.legend(loc="lower left", ncols=3)


def rings(figure):
    X, ring = make_circles(500, factor=0.3, noise=0.05, random_state=0)
    Z = mercer.KernelPCA(2, kernel="rbf", gamma=4).fit_transform(X)
    titles = "Samples", "Kernel principal components"
    for axes, points, title in zip(figure.subplots(1, 2), (X, Z), titles, strict=True):
        axes.scatter(*points.T, c=ring, s=6, cmap="coolwarm")
        axes.set_title(title)


def regions(figure):
    radius, arm = rng.uniform(0.1, 1, 450), np.arange(450) % 3
    angle = 4 * radius + 2 * np.pi * arm / 3 + rng.normal(0, 0.25, 450)
    X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    model = mercer.KernelPerceptron("rbf", gamma=10).fit(X, arm)
    u, v = np.meshgrid(*[np.linspace(-1.1, 1.1, 300)] * 2)
    classes = model.predict(np.column_stack([u.ravel(), v.ravel()])).reshape(u.shape)
    axes = figure.subplots()
    axes.pcolormesh(u, v, classes, alpha=0.2)
    axes.scatter(*X.T, c=arm, s=6)
    axes.scatter(*model.support_vectors_.T, facecolors="none", edgecolors="k")
    axes.set(aspect="equal", title="Support vectors are circled")


for draw in ridge, rings, regions:
    figure = Figure(figsize=(6, 3), layout="constrained")
    draw(figure)
    figure.savefig(Path(sys.argv[1]) / f"{draw.__name__}.png", dpi=100)
