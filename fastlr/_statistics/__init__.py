"""What is computed from a fit: covariances, tests, profiles, effects and resamples."""
