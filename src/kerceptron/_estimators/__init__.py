"""The scikit-learn estimators: raw columns in, a `Network` inside."""
