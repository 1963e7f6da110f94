"""The kernel IR as source text, for numba on the CPU and for numba.cuda."""
