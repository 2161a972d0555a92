"""What the estimators and `logistic_path` are made of: their shared base, fits along a grid of C, and the search."""
