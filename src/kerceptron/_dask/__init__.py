"""Fitting and predicting on Dask collections. Rows stay where they are, and models travel."""
