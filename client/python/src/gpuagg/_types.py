"""SQL types, and their Arrow counterparts."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from gpuagg import _api
from gpuagg._errors import OptionError

MAX_DIGITS = 38
# A numeric of up to this precision is sent in 64 bits, and any other in 128.
NARROW_DIGITS = 18
_UTC = re.compile(r"(Etc/)?(UTC|GMT)|Z|[-+]00:?00", re.IGNORECASE)


class SqlType(NamedTuple):
    """A SQL type. Its fields are named as those of the Field and Column messages."""

    type: int
    precision: int = 0
    scale: int = 0
    # Those of an enum, whose rows travel as text.
    labels: tuple[str, ...] = ()

    @property
    def is_text(self) -> bool:
        return self.type == TEXT.type

    def __str__(self) -> str:
        if self.labels:
            return f"enum({','.join(self.labels)})"
        if self.type == NUMERIC_ID:
            return f"numeric({self.precision},{self.scale})"
        return _PLAIN[self][0]


NUMERIC_ID = _api.constant("Type", "NUMERIC")
BOOL = SqlType(_api.constant("Type", "BOOL"))
INT2 = SqlType(_api.constant("Type", "INT2"))
INT4 = SqlType(_api.constant("Type", "INT4"))
INT8 = SqlType(_api.constant("Type", "INT8"))
FLOAT4 = SqlType(_api.constant("Type", "FLOAT4"))
FLOAT8 = SqlType(_api.constant("Type", "FLOAT8"))
DATE = SqlType(_api.constant("Type", "DATE"))
TIMESTAMP = SqlType(_api.constant("Type", "TIMESTAMP"))
TIMESTAMPTZ = SqlType(_api.constant("Type", "TIMESTAMPTZ"))
TEXT = SqlType(_api.constant("Type", "TEXT"))
TIME = SqlType(_api.constant("Type", "TIME"))
INTERVAL = SqlType(_api.constant("Type", "INTERVAL"))
UUID = SqlType(_api.constant("Type", "UUID"))

_PLAIN = {
    BOOL: ("bool", pa.bool_()),
    INT2: ("int2", pa.int16()),
    INT4: ("int4", pa.int32()),
    INT8: ("int8", pa.int64()),
    FLOAT4: ("float4", pa.float32()),
    FLOAT8: ("float8", pa.float64()),
    DATE: ("date", pa.date32()),
    TIMESTAMP: ("timestamp", pa.timestamp("us")),
    TIMESTAMPTZ: ("timestamptz", pa.timestamp("us", "UTC")),
    TEXT: ("text", pa.string()),
    TIME: ("time", pa.time64("us")),
    INTERVAL: ("interval", pa.month_day_nano_interval()),
    UUID: ("uuid", pa.uuid()),
}
_SPELLINGS = {name: sql_type for sql_type, (name, _) in _PLAIN.items()} | {
    "boolean": BOOL,
    "smallint": INT2,
    "int": INT4,
    "integer": INT4,
    "bigint": INT8,
    "real": FLOAT4,
    "float": FLOAT8,
    "double": FLOAT8,
    "double precision": FLOAT8,
    "timestamp without time zone": TIMESTAMP,
    "timestamp with time zone": TIMESTAMPTZ,
    "time without time zone": TIME,
    "varchar": TEXT,
    "character varying": TEXT,
}
_OF_ARROW = {arrow_type: sql_type for sql_type, (_, arrow_type) in _PLAIN.items()} | {
    pa.int8(): INT2,
    pa.uint8(): INT2,
    pa.uint16(): INT4,
    pa.uint32(): INT8,
    pa.uint64(): SqlType(NUMERIC_ID, 20, 0),
    pa.float16(): FLOAT4,
    pa.date64(): DATE,
    pa.large_string(): TEXT,
    pa.string_view(): TEXT,
    # Some writers of Parquet do not mark their text. It is checked as it is read.
    pa.binary(): TEXT,
    pa.large_binary(): TEXT,
    pa.binary_view(): TEXT,
}


def numeric(precision: int, scale: int) -> SqlType:
    return SqlType(NUMERIC_ID, precision, scale)


def enum(labels: Iterable[str]) -> SqlType:
    return TEXT._replace(labels=tuple(labels))


def type_of_message(field: _api.Message) -> SqlType:
    return SqlType(field.type, field.precision, field.scale, tuple(field.labels))


def parse_type(name: str) -> SqlType:
    """Reads a type as PostgreSQL spells it."""
    if listed := re.fullmatch(r"\s*enum\s*\((.+)\)\s*", name, re.IGNORECASE | re.DOTALL):
        return enum(label.strip() for label in listed[1].split(","))
    # The modifier may be in the middle: timestamp(6) with time zone.
    modifier = re.search(r"\(\s*(\d{1,9})\s*(?:,\s*(\d{1,9})\s*)?\)", name)
    words = " ".join((name.replace(modifier[0], " ", 1) if modifier else name).lower().split())
    first = int(modifier[1]) if modifier else 0
    if words in ("numeric", "decimal", "dec"):
        scale = int(modifier[2] or 0) if modifier else 0
        if 1 <= first <= MAX_DIGITS and scale <= first:
            return numeric(first, scale)
        raise OptionError(
            "numeric needs a precision from 1 to 38 and a scale no greater, as in numeric(12,2)"
        )
    plain = _SPELLINGS.get(words)
    if plain and not modifier:
        return plain
    if plain and modifier and not modifier[2] and first >= 1:
        if words == "float" and first <= 53:
            return FLOAT4 if first <= 24 else FLOAT8
        if plain == TEXT or (plain in (TIMESTAMP, TIMESTAMPTZ) and first == 6):
            return plain
    raise OptionError(
        f'unknown type "{name}"; the types are bool, int2, int4, int8, float4, float8, '
        "numeric(p,s), date, timestamp, timestamptz, time, interval, uuid, text and enum(a,b,c)"
    )


@lru_cache(maxsize=4096)
def wire_type(sql_type: SqlType) -> pa.DataType:
    """The Arrow type whose buffers are those of a Column message."""
    if sql_type in (INTERVAL, UUID):
        return pa.binary(16)
    if sql_type.type != NUMERIC_ID:
        return _PLAIN[SqlType(sql_type.type)][1]
    make = pa.decimal64 if sql_type.precision <= NARROW_DIGITS else pa.decimal128
    return make(sql_type.precision, sql_type.scale)


@lru_cache(maxsize=4096)
def result_type(sql_type: SqlType) -> pa.DataType:
    """The Arrow type of a result. A numeric is decimal128, since few readers know decimal64."""
    if sql_type.labels:
        return ordered(pa.string())
    if sql_type.type != NUMERIC_ID:
        return _PLAIN[sql_type][1]
    return pa.decimal128(max(sql_type.precision, sql_type.scale), sql_type.scale)


def value_type(arrow_type: pa.DataType) -> pa.DataType:
    """The type of the values, however they are encoded."""
    if pa.types.is_dictionary(arrow_type) or pa.types.is_run_end_encoded(arrow_type):
        return value_type(arrow_type.value_type)
    return arrow_type


def is_ordered(arrow_type: pa.DataType) -> bool:
    """Whether it is a categorical whose order is that of its dictionary."""
    if pa.types.is_run_end_encoded(arrow_type):
        return is_ordered(arrow_type.value_type)
    return bool(getattr(arrow_type, "ordered", False))


def ordered(arrow_type: pa.DataType) -> pa.DataType:
    return pa.dictionary(pa.int32(), value_type(arrow_type), ordered=True)


def local_zone(arrow_type: pa.DataType) -> str | None:
    """A timestamp's zone, unless that is UTC."""
    zone: str | None = getattr(value_type(arrow_type), "tz", None)
    return None if zone is None or _UTC.fullmatch(zone) else zone


def natural_type(arrow_type: pa.DataType) -> SqlType | None:
    """The SQL type that a column has unless it is given another, if there is one."""
    values = value_type(arrow_type)
    if isinstance(values, pa.BaseExtensionType):
        return {"arrow.bool8": BOOL, "arrow.json": TEXT, "arrow.uuid": TEXT}.get(
            values.extension_name
        )
    if pa.types.is_timestamp(values):
        return TIMESTAMPTZ if values.tz else TIMESTAMP
    if pa.types.is_time(values):
        return TIME
    if pa.types.is_duration(values):
        return INTERVAL
    if pa.types.is_decimal(values):
        scale = max(values.scale, 0)
        digits = max(values.precision - values.scale, 0) + scale
        if digits > MAX_DIGITS:
            # BigQuery's decimal(76,38) would otherwise have no room for a whole part.
            scale = min(scale, max(MAX_DIGITS - (digits - scale), NARROW_DIGITS))
        return numeric(min(digits, MAX_DIGITS), scale)
    return _OF_ARROW.get(values)
