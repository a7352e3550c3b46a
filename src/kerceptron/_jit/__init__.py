"""Packs, structs, the cache of machine code, and every use of Numba's insides."""
