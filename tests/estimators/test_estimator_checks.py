from sklearn.utils.estimator_checks import parametrize_with_checks

import mercer
from mercer import kernels


@parametrize_with_checks(
    [
        mercer.KernelRidge(),
        mercer.KernelRidge(kernel="precomputed"),
        mercer.KernelRidge(0.1, kernel=kernels.Gaussian(), fit_intercept=True, solver="cg"),
        mercer.KernelRidgeCV(),
        mercer.KernelRidgeClassifier(),
        mercer.KernelPCA(),
        mercer.KernelPCA(2, kernel="rbf"),
        mercer.KernelPerceptron(),
        mercer.KernelPerceptron("precomputed"),
        mercer.Nystroem(n_components=8),
    ]
)
def test_scikit_learn_accepts(estimator, check):
    check(estimator)
