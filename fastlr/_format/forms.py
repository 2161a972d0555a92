"""Values that JSON lacks, such as tuples, times and scorers, and the plainer values that stand for them in a file."""

import functools
import sys
import uuid
import zoneinfo
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

_TWISTER_WORDS = 624


class Form(NamedTuple):
    where: str  # the class. It is not imported to save: a value of a class that was never imported cannot exist.
    plain: Callable[[Any], Any]
    build: Callable[[Any], Any]

    def suits(self, value: Any) -> bool:
        module, _, name = self.where.partition(":")
        return type(value) is getattr(sys.modules.get(module), name, None)


def _pandas() -> Any:
    import pandas

    return pandas


def _zone_name(zone: Any) -> str | timedelta | None:
    """Its name in the IANA database, or else its fixed offset."""
    if zone is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or zone.utcoffset(None)
    if name is None:
        raise TypeError(f"Cannot save the time zone {zone!r}, which has no name. Convert to a zoneinfo.ZoneInfo.")
    return name


def _zone(name: str | timedelta | None) -> tzinfo | None:
    return None if name is None else zoneinfo.ZoneInfo(name) if isinstance(name, str) else timezone(name)


def _plain_datetime(value: datetime) -> list[Any]:
    """With its offset, which settles an hour that the clocks repeat."""
    return [value.isoformat(), _zone_name(value.tzinfo)]


def _datetime(parts: list[Any]) -> datetime:
    value, zone = datetime.fromisoformat(parts[0]), _zone(parts[1])
    return value if zone is None else value.astimezone(zone)


def _timestamp(parts: list[Any]) -> Any:
    value, zone = _pandas().Timestamp(parts[0]), _zone(parts[1])
    return value if zone is None else value.tz_localize("UTC").tz_convert(zone)


def _period(parts: list[Any]) -> Any:
    return _pandas().Period(ordinal=parts[0], freq=parts[1])


def _plain_random_state(random: Any) -> list[Any]:
    if (generator := random.get_state(legacy=False)["bit_generator"]) != "MT19937":
        raise TypeError(f"Cannot save a RandomState of {generator}. Use a whole number as the seed, or pickle.")
    return list(random.get_state())


def _random_state(state: list[Any]) -> Any:
    if not 0 <= (position := state[2]) <= _TWISTER_WORDS:  # NumPy would read outside its state without a word.
        raise ValueError(f"the random state's position is {position}")
    random: Any = np.random.RandomState()
    random.set_state(tuple(state))
    return random


def _plain_scorer(scorer: Any) -> list[Any]:
    """The arguments of `make_scorer`. scikit-learn has no public way to read them."""
    metric = scorer._score_func
    if _metrics().get(name := getattr(metric, "__name__", repr(metric))) is not metric:
        raise TypeError(
            f"Cannot save a scorer of {name}, which is not one of scikit-learn's metrics, and so is code. The fit no "
            "longer needs it: call set_params(scoring=None) first, or use pickle."
        )
    return [name, scorer._sign > 0, scorer._response_method, scorer._kwargs]


def _scorer(parts: list[Any]) -> Any:
    from sklearn.metrics import make_scorer

    name, greater, response_method, options = parts
    return make_scorer(_metrics()[name], greater_is_better=greater, response_method=response_method, **options)


@functools.cache
def _metrics() -> dict[str, Any]:
    from sklearn import metrics

    named = [metrics.get_scorer(name)._score_func for name in metrics.get_scorer_names()]
    others = [getattr(metrics, name) for name in metrics.__all__ if name.endswith(("_score", "_loss"))]
    return {metric.__name__: metric for metric in named + others}


FORMS = {
    "float": Form("builtins:float", repr, float),  # only if it is not finite
    "tuple": Form("builtins:tuple", list, tuple),
    "dict": Form("builtins:dict", lambda x: list(map(list, x.items())), dict),  # JSON would turn its keys into text
    "range": Form("builtins:range", lambda x: [x.start, x.stop, x.step], lambda x: range(*x)),
    "RandomState": Form("numpy.random:RandomState", _plain_random_state, _random_state),
    "scorer": Form("sklearn.metrics._scorer:_Scorer", _plain_scorer, _scorer),
    "bytes": Form("builtins:bytes", bytes.hex, bytes.fromhex),
    "Decimal": Form("decimal:Decimal", str, Decimal),
    "UUID": Form("uuid:UUID", str, uuid.UUID),
    "date": Form("datetime:date", date.isoformat, date.fromisoformat),
    "datetime": Form("datetime:datetime", _plain_datetime, _datetime),
    "timedelta": Form("datetime:timedelta", lambda x: [x.days, x.seconds, x.microseconds], lambda x: timedelta(*x)),
    "Timestamp": Form("pandas:Timestamp", lambda x: [x.to_datetime64(), _zone_name(x.tzinfo)], _timestamp),
    "Timedelta": Form("pandas:Timedelta", lambda x: x.to_timedelta64(), lambda x: _pandas().Timedelta(x)),
    "Period": Form("pandas:Period", lambda x: [x.ordinal, x.freqstr], _period),
    "Interval": Form("pandas:Interval", lambda x: [x.left, x.right, x.closed], lambda x: _pandas().Interval(*x)),
}
