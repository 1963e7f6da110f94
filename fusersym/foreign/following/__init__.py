"""Follows a kernel's statements with formulas in place of numbers, and records its accesses.

This is what CUDA and Triton share. Whatever is not a formula is `Data`. A branch on data is
followed both ways, and an address from data leaves a `Gap`, so that nothing is ever dropped.
"""
