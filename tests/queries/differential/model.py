"""Tables, cases and outcomes: what the generator, the oracle and the client exchange."""

import datetime
import enum
import re
import struct
import uuid
from dataclasses import dataclass, field, replace
from decimal import Decimal


class Kind(enum.StrEnum):
    """A type, by its name in PostgreSQL."""

    BOOL = "bool"
    INT2 = "int2"
    INT4 = "int4"
    INT8 = "int8"
    FLOAT4 = "float4"
    FLOAT8 = "float8"
    NUMERIC = "numeric"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    TEXT = "text"
    # A numeric with no fixed scale, like avg(int4). Only expressions have it.
    QUOTIENT = "quotient"
    # Only typed_values.py has these.
    TIME = "time"
    INTERVAL = "interval"
    UUID = "uuid"
    ENUM = "size"


INTEGERS = [Kind.INT2, Kind.INT4, Kind.INT8]
EXACT = [*INTEGERS, Kind.NUMERIC]
FLOATS = [Kind.FLOAT4, Kind.FLOAT8]
NUMERICS = [Kind.NUMERIC, Kind.QUOTIENT]
DECIMALS = [*EXACT, Kind.QUOTIENT]
NUMBERS = [*EXACT, *FLOATS, Kind.QUOTIENT]
TIMES = [Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ]
# What expressions.py draws, and what of that a column can be.
DRAWN: list[Kind] = [*Kind][: [*Kind].index(Kind.TIME)]
STORED: list[Kind] = [kind for kind in DRAWN if kind != Kind.QUOTIENT]
ENUM_LABELS = ["tiny", "small", "é1", "large", "Huge"]

MICROS_PER_DAY = 86_400_000_000

# As on the wire: numerics unscaled, dates in days, timestamps in microseconds. An interval or a
# uuid is its 16 bytes, as a big-endian number.
Value = int | float | str | None
# Text that is equal for equal results: see canonical().
Row = list[str | None]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    values: list[Value]
    precision: int = 0
    scale: int = 0
    as_dictionary: bool = False

    @property
    def sql_type(self) -> str:
        return f"numeric({self.precision},{self.scale})" if self.precision else self.kind

    def texts(self) -> list[str | None]:
        return [None if v is None else format_value(v, self.kind, self.scale) for v in self.values]


@dataclass(frozen=True)
class Table:
    row_count: int
    columns: list[Column]

    def named_in(self, sql: str) -> "Table":
        words = set(re.findall(r"\w+", sql))
        return replace(self, columns=[column for column in self.columns if column.name in words])

    def with_rows(self, rows: list[int]) -> "Table":
        columns = [replace(c, values=[c.values[row] for row in rows]) for c in self.columns]
        return Table(len(rows), columns)


@dataclass(frozen=True)
class Request:
    sql: str
    call_count: int = 1
    parameters: list[Column] = field(default_factory=list)
    # A start and a count for each call, or nothing.
    ranges: list[tuple[int, int]] = field(default_factory=list)
    time_zone: str = ""

    def with_calls(self, calls: list[int]) -> "Request":
        parameters = [
            replace(p, values=[p.values[call] for call in calls]) for p in self.parameters
        ]
        ranges = [self.ranges[call] for call in calls] if self.ranges else []
        return Request(self.sql, len(calls), parameters, ranges, self.time_zone)


@dataclass(frozen=True)
class Outcome:
    """What one call gave."""

    types: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    error: str | None = None
    # None if there is no error, and for an error that was recorded without one.
    sql_state: str | None = None
    # Of the error in the SQL, from 1; 0 if it has none.
    position: int = 0


@dataclass(frozen=True)
class Case:
    request: Request
    expected: list[Outcome]
    is_ordered: bool
    # Parts of the messages for documented limits that the query may run into.
    limits: list[str]
    # Whether SQL leaves it open if some expression runs on some row, and so whether it fails.
    may_skip_errors: bool


def infinity(kind: Kind) -> int:
    return 2**31 - 1 if kind == Kind.DATE else 2**63 - 1


def format_time(value: int, kind: Kind) -> str:
    if value in (infinity(kind), ~infinity(kind)):
        return "infinity" if value > 0 else "-infinity"
    days, micros = (value, 0) if kind == Kind.DATE else divmod(value, MICROS_PER_DAY)
    # The calendar repeats every 400 years, which brings any day within datetime's range.
    cycles, days = divmod(days, 146_097)
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(days, microseconds=micros)
    year = moment.year + 400 * cycles
    text = f"{year if year > 0 else 1 - year:04}-{moment:%m-%d}"
    if kind != Kind.DATE:
        text += f" {moment:%H:%M:%S}" + f".{moment:%f}".rstrip(".0")
    return text + ("+00" if kind == Kind.TIMESTAMPTZ else "") + ("" if year > 0 else " BC")


def interval_value(months: int, days: int, micros: int) -> int:
    return int.from_bytes(struct.pack("<iiq", months, days, micros))


def format_clock(micros: int) -> str:
    seconds, fraction = divmod(micros, 10**6)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}" + (
        f".{fraction:06}".rstrip("0") if fraction else ""
    )


def format_interval(value: int) -> str:
    months, days, micros = struct.unpack("<iiq", value.to_bytes(16))
    years = int(months / 12)
    counts = [(years, "year"), (months - 12 * years, "mon"), (days, "day")]
    words = [(n, f"{abs(n)} {unit}{'' if n == 1 else 's'}") for n, unit in counts if n]
    if micros or not words:
        words.append((micros, format_clock(abs(micros))))
    return " ".join(
        ("-" if n < 0 else "+" if i and words[i - 1][0] < 0 else "") + word
        for i, (n, word) in enumerate(words)
    )


def format_value(value: int | float | str, kind: Kind, scale: int = 0) -> str:
    """Writes a value so that PostgreSQL reads it back exactly."""
    if kind == Kind.BOOL:
        return "t" if value else "f"
    if kind == Kind.TIME:
        return format_clock(int(value))
    if kind == Kind.INTERVAL:
        return format_interval(int(value))
    if kind == Kind.UUID:
        return str(uuid.UUID(int=int(value)))
    if kind == Kind.NUMERIC:
        return f"{Decimal(f'{value}e-{scale}'):f}"
    return format_time(int(value), kind) if kind in TIMES else str(value)


def canonical(text: str, kind: Kind) -> str:
    """Drops what may differ: a numeric's trailing zeros and the sign of zero. Keeps every bit."""
    if kind in FLOATS:
        return repr(float(text) + 0.0)
    return text.rstrip("0").rstrip(".") if kind == Kind.NUMERIC and "." in text else text
