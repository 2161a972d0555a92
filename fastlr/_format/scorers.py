"""scikit-learn's scorers of its own metrics, as the arguments of ``make_scorer``. Any other scorer is code."""

import functools
from typing import Any


def is_scorer(value: Any) -> bool:
    return (type(value).__module__, type(value).__name__) == ("sklearn.metrics._scorer", "_Scorer")


def plain(scorer: Any) -> list[Any]:
    """The arguments that made the scorer. scikit-learn has no public way to read them."""
    metric = scorer._score_func
    if _metrics().get(name := getattr(metric, "__name__", repr(metric))) is not metric:
        raise TypeError(
            f"Cannot save a scorer of {name}, which is not one of scikit-learn's metrics, and so is code. The fit no "
            "longer needs it: call set_params(scoring=None) first, or use pickle."
        )
    return [name, scorer._sign > 0, scorer._response_method, scorer._kwargs]


def build(name: str, greater_is_better: bool, response_method: Any, options: dict[str, Any]) -> Any:
    from sklearn.metrics import make_scorer

    return make_scorer(
        _metrics()[name], greater_is_better=greater_is_better, response_method=response_method, **options
    )


@functools.cache
def _metrics() -> dict[str, Any]:
    from sklearn import metrics

    named = [metrics.get_scorer(name)._score_func for name in metrics.get_scorer_names()]
    others = [getattr(metrics, name) for name in metrics.__all__ if name.endswith(("_score", "_loss"))]
    return {metric.__name__: metric for metric in named + others}
