"""Compiled code on preallocated arrays. Nothing here validates: the Python layer does."""
