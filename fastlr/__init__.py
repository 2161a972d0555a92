"""Logistic regression on Numba kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastlr._machine.threads import get_num_threads, set_num_threads
from fastlr.exceptions import CollinearityWarning, ConvergenceWarning, SeparationWarning
from fastlr.functional import gradient, gradient_descent, hessian, log_loss, log_sigmoid, loss_and_gradient, sigmoid

if TYPE_CHECKING:
    from fastlr import plot as plot  # Not in __all__, since `import *` must work without matplotlib.
    from fastlr._results.bootstrap import Bootstrap
    from fastlr._results.group_effects import GroupEffects
    from fastlr._results.logit import LogitResult
    from fastlr._results.many import ManyFits, Status
    from fastlr._results.table import Table
    from fastlr.batch import logit_by, logit_many, scan
    from fastlr.compilation import precompile
    from fastlr.cv import LogisticRegressionCV
    from fastlr.estimator import LogisticRegression
    from fastlr.inference import conditional_logit, logit, ordinal_logit
    from fastlr.path import LogisticPath, logistic_path
    from fastlr.persist import load, save

# These load on first use, since some of them import scikit-learn or matplotlib.
_LAZY = {
    "Bootstrap": "_results.bootstrap",
    "GroupEffects": "_results.group_effects",
    "LogisticPath": "path",
    "LogisticRegression": "estimator",
    "LogisticRegressionCV": "cv",
    "LogitResult": "_results.logit",
    "ManyFits": "_results.many",
    "Status": "_results.many",
    "Table": "_results.table",
    "conditional_logit": "inference",
    "load": "persist",
    "logistic_path": "path",
    "logit": "inference",
    "logit_by": "batch",
    "logit_many": "batch",
    "ordinal_logit": "inference",
    "plot": "plot",
    "precompile": "compilation",
    "save": "persist",
    "scan": "batch",
}

__all__ = [
    "Bootstrap",
    "CollinearityWarning",
    "ConvergenceWarning",
    "GroupEffects",
    "LogisticPath",
    "LogisticRegression",
    "LogisticRegressionCV",
    "LogitResult",
    "ManyFits",
    "SeparationWarning",
    "Status",
    "Table",
    "conditional_logit",
    "get_num_threads",
    "gradient",
    "gradient_descent",
    "hessian",
    "load",
    "log_loss",
    "log_sigmoid",
    "logistic_path",
    "logit",
    "logit_by",
    "logit_many",
    "loss_and_gradient",
    "ordinal_logit",
    "precompile",
    "save",
    "scan",
    "set_num_threads",
    "sigmoid",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'fastlr' has no attribute {name!r}")
    module = import_module(f"fastlr.{_LAZY[name]}")
    globals()[name] = module if name == _LAZY[name] else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
