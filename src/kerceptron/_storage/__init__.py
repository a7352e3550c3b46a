"""Models as files and as pickles, in every format that a release has written."""

from kerceptron._storage.file import _unpickle, deep_copy, load, reduce, save

# Pickles name `_unpickle` here.
__all__ = ["_unpickle", "deep_copy", "load", "reduce", "save"]
