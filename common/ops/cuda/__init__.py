"""Triton kernels, for CUDA. Each module has the operation of its name."""
