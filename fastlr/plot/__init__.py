"""Plots of fitted models. Each draws on ``ax``, or on a new figure, and returns the Axes."""

try:
    import matplotlib.pyplot  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("fastlr.plot needs matplotlib: run `pip install matplotlib`.", name=error.name) from error

from fastlr.plot._boundary import decision_boundary
from fastlr.plot._curves import cost_history, path
from fastlr.plot._intervals import calibration, odds_ratios
from fastlr.plot._margins import margins

__all__ = ["calibration", "cost_history", "decision_boundary", "margins", "odds_ratios", "path"]
