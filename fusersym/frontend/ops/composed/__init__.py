"""NumPy functions that are written in terms of others, and so make several tensors."""

# Importing these registers their functions.
from fusersym.frontend.ops.composed import (
    arithmetic,
    arranging,
    bits,
    calculus,
    choosing,
    comparisons,
    convolution,
    counting,
    diagonals,
    editing,
    einsum,
    grids,
    histograms,
    linalg,
    nans,
    polynomials,
    products,
    ranges,
    searching,
    special,
    statistics,
)
from fusersym.frontend.ops.composed.special import erf
