"""scikit-learn estimators: thin adapters from arrays, sparse matrices and numeric frames to `fitting`."""
