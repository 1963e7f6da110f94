"""Reading formulas from text, and writing them as text."""
