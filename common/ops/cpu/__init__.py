"""Numba versions of the operations, imported on first use through `common.ops.backends`."""
