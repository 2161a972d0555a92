"""Logistic regression for inference: `logit`, and the `LogitResult` that it returns."""

from fastlr.inference.fitting import logit
from fastlr.inference.result import LogitResult

__all__ = ["LogitResult", "logit"]
