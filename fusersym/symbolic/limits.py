"""How large a formula may be. Each limit is far above real use, and keeps refusal quick."""

MAX_LENGTH = 100_000
"""Characters of text."""

MAX_DEPTH = 64
"""Levels of parentheses, or of divisions, extrema and sums inside one another."""

MAX_DIGITS = 100
"""Digits of a number that is written in a formula."""

MAX_EXPONENT = 64
"""The largest power."""

MAX_TERMS = 2_000
"""Terms of one product, once it is multiplied out."""
