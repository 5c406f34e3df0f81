"""Which parts of a Program a polyhedral compiler can reason about.

`positions` rewrites accesses as places in their buffers. `rules` judges a value within one scope,
as MLIR's verifier does. `division` decides where scopes open, and `scopes` words it for users.
"""
