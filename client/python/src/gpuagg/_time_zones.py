"""Translates between Arrow's names of time zones and the server's, which are PostgreSQL's."""

import re
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from gpuagg._errors import column_error

_ARROW_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)")
_SERVER_OFFSET = re.compile(r"<([-+]\d\d:\d\d)>[-+]\d\d:\d\d")


def zone_of_columns(zones: Mapping[str, str]) -> str:
    """The request's zone, given the Arrow zone of each column that the answer may depend on."""
    if not zones:
        return ""
    (first, zone), *others = zones.items()
    for name, other in others:
        if other != zone:
            problem = f'its zone is {other}, but that of "{first}" is {zone}; give a time_zone'
            raise column_error(name, problem)
    if offset := _ARROW_OFFSET.fullmatch(zone):
        # PostgreSQL would read "+05:30" as POSIX does, westward.
        sign, hours, minutes = offset.groups()
        return f"<{sign}{hours}:{minutes}>{'-' if sign == '+' else '+'}{hours}:{minutes}"
    return zone.removeprefix("dateutil/")


def shown_in_zone(table: pa.Table, zone: str) -> pa.Table:
    """Gives a result's timestamptz columns the request's zone, if Arrow has it by that name."""
    arrow_zone = _arrow_zone(zone) if zone else None
    if arrow_zone is None:
        return table
    for i, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type) and field.type.tz:
            table = table.set_column(i, field.name, table[i].cast(pa.timestamp("us", arrow_zone)))
    return table


def _arrow_zone(zone: str) -> str | None:
    if offset := _SERVER_OFFSET.fullmatch(zone):
        zone = offset[1]
    elif not zone[0].isalpha():
        return None
    with suppress(pa.ArrowException, LookupError, ValueError, OSError):
        pa.scalar(0, pa.timestamp("us", zone)).as_py()
        return zone
    return None
