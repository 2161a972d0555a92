"""What is behind `logit_many`, `logit_by` and `scan`: each cuts its fits into blocks for `_solvers.batched`."""
