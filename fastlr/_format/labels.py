"""Labels that are objects, such as times and the intervals of ``pandas.cut``, as plain values."""

import datetime
import sys
import uuid
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple


class Form(NamedTuple):
    module: str  # Not imported to save: a value of a class that was never imported cannot exist.
    plain: Callable[[Any], Any]
    build: Callable[[Any], Any]


def name_of(value: Any) -> str | None:
    """The value's key in ``FORMS``, if it has one."""
    name = type(value).__name__
    return name if name in FORMS and type(value) is getattr(sys.modules.get(FORMS[name].module), name, None) else None


def _pandas() -> Any:
    import pandas

    return pandas


def _zone_name(zone: Any) -> str | datetime.timedelta | None:
    """Its name in the IANA database, or else its fixed offset."""
    if zone is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or zone.utcoffset(None)
    if name is None:
        raise TypeError(f"Cannot save the time zone {zone!r}, which has no name. Convert to a zoneinfo.ZoneInfo.")
    return name


def _zone(name: str | datetime.timedelta | None) -> datetime.tzinfo | None:
    return None if name is None else zoneinfo.ZoneInfo(name) if isinstance(name, str) else datetime.timezone(name)


def _plain_datetime(value: datetime.datetime) -> list[Any]:
    """With its offset, which settles an hour that the clocks repeat."""
    return [value.isoformat(), _zone_name(value.tzinfo)]


def _datetime(parts: list[Any]) -> datetime.datetime:
    value, zone = datetime.datetime.fromisoformat(parts[0]), _zone(parts[1])
    return value if zone is None else value.astimezone(zone)


def _timestamp(parts: list[Any]) -> Any:
    value, zone = _pandas().Timestamp(parts[0]), _zone(parts[1])
    return value if zone is None else value.tz_localize("UTC").tz_convert(zone)


FORMS = {
    "bytes": Form("builtins", bytes.hex, bytes.fromhex),
    "Decimal": Form("decimal", str, Decimal),
    "UUID": Form("uuid", str, uuid.UUID),
    "date": Form("datetime", datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": Form("datetime", _plain_datetime, _datetime),
    "timedelta": Form("datetime", lambda x: [x.days, x.seconds, x.microseconds], lambda x: datetime.timedelta(*x)),
    "Timestamp": Form("pandas", lambda x: [x.to_datetime64(), _zone_name(x.tzinfo)], _timestamp),
    "Timedelta": Form("pandas", lambda x: x.to_timedelta64(), lambda x: _pandas().Timedelta(x)),
    "Period": Form("pandas", lambda x: [x.ordinal, x.freqstr], lambda x: _pandas().Period(ordinal=x[0], freq=x[1])),
    "Interval": Form("pandas", lambda x: [x.left, x.right, x.closed], lambda x: _pandas().Interval(*x)),
}
