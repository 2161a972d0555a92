"""Many fits in one call. Each module poses its kind of batch for `_solvers.batched`, and names the result."""
