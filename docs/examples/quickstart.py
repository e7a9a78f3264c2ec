"""A Gram matrix, ridge, PCA and the perceptron on scikit-learn's digits."""

import contextlib
import time

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import mercer
from mercer import kernels


@contextlib.contextmanager
def timed(name):
    start = time.perf_counter()
    yield lambda result: print(f"{name:<12}{time.perf_counter() - start:7.3f} s   {result}")


X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, random_state=0)
kernel = kernels.Gaussian(gamma=0.2)
mercer.show_config()
print()

with timed("Gram matrix") as show:
    K = kernel(X_train)
    show(f"shape {K.shape}, mean {K.mean():.4f}")

with timed("Ridge") as show:
    ridge = mercer.KernelRidgeClassifier(alpha=0.01, kernel=kernel).fit(X_train, y_train)
    show(f"test accuracy {ridge.score(X_test, y_test):.1%}")

with timed("PCA") as show:
    pca = mercer.KernelPCA(10, kernel=kernel).fit(X_train)
    show(f"10 components keep {pca.explained_variance_ratio_.sum():.1%} of the variance")

with timed("Perceptron") as show:
    perceptron = mercer.KernelPerceptron(kernel).fit(X_train, y_train)
    accuracy = perceptron.score(X_test, y_test)
    show(f"test accuracy {accuracy:.1%}, {len(perceptron.support_)} support vectors")
