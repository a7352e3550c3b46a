"""Fitting and predicting on Dask collections. ScaledRows stay where they are, and models travel."""
