"""The simplifier: rules, the prover of their conditions, and the search. Start at `rules`."""
