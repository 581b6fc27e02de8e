"""Writes values as PostgreSQL does."""

import math
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

import pyarrow as pa

_DAY_MICROSECONDS = 86_400_000_000
_DAYS_IN_400_YEARS = 146_097
_ORDINAL_OF_1970 = date(1970, 1, 1).toordinal()


def texts_of(array: pa.Array) -> list[str | None]:
    kind = array.type
    write: Callable[[Any], str]
    if pa.types.is_float32(kind):
        # Through its own shortest digits, which a double's would not be.
        array, write = array.cast(pa.string()), lambda text: _float_text(float(text), 1e6)
    elif pa.types.is_float64(kind):
        write = lambda value: _float_text(value, 1e15)  # noqa: E731
    elif pa.types.is_decimal(kind):
        write = "{:f}".format
    elif pa.types.is_date(kind):
        array, write = array.view(pa.int32()), _date_text
    elif pa.types.is_timestamp(kind):
        zone = pa.scalar(0, kind).as_py().tzinfo
        array, write = array.view(pa.int64()), lambda value: _timestamp_text(value, zone)
    elif pa.types.is_time(kind):
        array, write = array.view(pa.int64()), _clock_text
    elif pa.types.is_interval(kind):
        write = _interval_text
    elif kind == pa.uuid():
        write = str
    else:
        return list(array.cast(pa.string()).to_pylist())
    return [None if value is None else write(value) for value in array.to_pylist()]


def _float_text(value: float, past_plain: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    text = repr(value).removesuffix(".0")
    if abs(value) < past_plain or "e" in text:
        return text
    whole, _, fraction = text.lstrip("-").partition(".")
    digits = (whole + fraction).rstrip("0")
    mantissa = f"{digits[0]}.{digits[1:]}".rstrip(".")
    return f"{'-' if value < 0 else ''}{mantissa}e+{len(whole) - 1:02}"


def _with_date(days: int, time: str) -> str:
    # The calendar repeats, and Python knows only the years 1 to 9999.
    cycles, rest = divmod(days + _ORDINAL_OF_1970 - 1, _DAYS_IN_400_YEARS)
    day = date.fromordinal(rest + 1)
    year = day.year + 400 * cycles
    era = "" if year > 0 else " BC"
    return f"{year if year > 0 else 1 - year:04}-{day.month:02}-{day.day:02}{time}{era}"


def _infinity(value: int, bits: int) -> str | None:
    limit = 1 << (bits - 1)
    return "infinity" if value == limit - 1 else "-infinity" if value == -limit else None


def _date_text(days: int) -> str:
    return _infinity(days, 32) or _with_date(days, "")


def _offset_seconds(microseconds: int, zone: tzinfo) -> int:
    # Python knows only the years 1 to 9999. No zone changes before them, and late rules repeat.
    cycle = _DAYS_IN_400_YEARS * _DAY_MICROSECONDS
    near = max(-cycle, min(microseconds, 2 * cycle + microseconds % cycle))
    instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=near)
    return (instant.astimezone(zone).utcoffset() or timedelta()) // timedelta(seconds=1)


def _timestamp_text(microseconds: int, zone: tzinfo | None) -> str:
    east = _offset_seconds(microseconds, zone) if zone else 0
    days, rest = divmod(microseconds + east * 1_000_000, _DAY_MICROSECONDS)
    time = f" {_clock_text(rest)}"
    if zone:
        offset = f"{abs(east) // 3600:02}:{abs(east) // 60 % 60:02}:{abs(east) % 60:02}"
        time += ("-" if east < 0 else "+") + offset.removesuffix(":00").removesuffix(":00")
    return _infinity(microseconds, 64) or _with_date(days, time)


def _clock_text(microseconds: int) -> str:
    seconds, fraction = divmod(microseconds, 1_000_000)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return text + f".{fraction:06}".rstrip("0") if fraction else text


def _interval_text(interval: pa.MonthDayNano) -> str:
    months, days, nanoseconds = interval
    years = math.trunc(months / 12)
    counts = ((years, "year"), (months - 12 * years, "mon"), (days, "day"))
    parts = [(n, f"{abs(n)} {unit}{'' if n == 1 else 's'}") for n, unit in counts if n]
    if nanoseconds or not parts:
        parts.append((nanoseconds, _clock_text(abs(nanoseconds) // 1000)))
    words, previous = [], 0
    for count, text in parts:
        words.append(("-" if count < 0 else "+" if previous < 0 else "") + text)
        previous = count
    return " ".join(words)
