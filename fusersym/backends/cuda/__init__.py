"""Compiling and launching kernels on the GPU. Nothing from CUDA is imported before it is needed."""
