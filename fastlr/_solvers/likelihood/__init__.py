"""What inference adds to an estimate: Firth's penalty, separated limits, profiles and robust covariances."""
