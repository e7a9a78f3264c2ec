"""scikit-learn estimators. They validate, call a solver and keep arrays; none names a kernel."""
