"""Seeded values and tables."""

import enum
import math
import struct
from dataclasses import replace
from random import Random

from model import (
    FLOATS,
    INTEGERS,
    MICROS_PER_DAY,
    STORED,
    Column,
    Kind,
    Table,
    Value,
    infinity,
)


class Spread(enum.Enum):
    SMALL = enum.auto()  # everyday values, on which little fails
    WIDE = enum.auto()  # every magnitude
    EDGES = enum.auto()  # small values among the extremes and special values


INTEGER_BITS = {Kind.INT2: 16, Kind.INT4: 32, Kind.INT8: 64}
# The exponents of the least denormal and of infinity.
FLOAT_EXPONENTS = {Kind.FLOAT4: (-149, 128), Kind.FLOAT8: (-1074, 1024)}
FIRST_DATE = -2_440_588
LAST_DATE = 2_145_042_905
# gpuagg's timestamps end 30 years before PostgreSQL's, so tables keep clear of both ends.
LATE_DATE = 100_000_000
# Around 1970, 1 BC, leap days, and years whose first or last ISO week belongs to another.
SPECIAL_DATES = [-1, 0, -719_163, -719_162, -25_509, 11_016, 11_322, 11_323, 18_630, 19_782, 20_087]
TEXT_PIECES = ["a", "b", "ab", "A", "Z", " ", ",", "é", "É", "日", "🙂", "%", "_", "\\", "'", "1"]
ROW_COUNTS = [0, 1, 2, 7, 8, 9, 16, 20, 31, 33, 50, 64, 65, 100, 128, 255, 257, 600, 1025, 3000]
COLUMNS_PER_KIND = 2


def to_float4(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def draw_integer(random: Random, spread: Spread, least: int, most: int) -> int:
    if spread == Spread.EDGES:
        return random.choice([least, least + 1, -1, 0, most - 1, most])
    bits = random.randint(1, most.bit_length()) if spread == Spread.WIDE else random.choice([3, 6])
    return max(least, min(most, random.randint(-(2**bits), 2**bits)))


def draw_float(random: Random, spread: Spread, kind: Kind) -> float:
    low, high = FLOAT_EXPONENTS[kind]
    if spread == Spread.EDGES:
        greatest = math.ldexp(1 - 2.0 ** (-24 if kind == Kind.FLOAT4 else -53), high)
        number = random.choice([0.0, math.inf, math.nan, greatest, 2.0**low, 2.0**31, 2.0**63])
    elif spread == Spread.WIDE:
        reach = random.choice([20, 60, 60, -low])
        number = math.ldexp(random.random(), random.randint(-reach, min(reach, high - 1)))
    else:
        number = random.randint(0, 400) / random.choice([1, 2, 8, 10, 100, 7])
    number *= random.choice([1, -1])
    return to_float4(number) if kind == Kind.FLOAT4 else number


def draw_time(random: Random, spread: Spread, kind: Kind) -> int:
    if spread == Spread.EDGES and random.random() < 0.5:
        return random.choice([infinity(kind), ~infinity(kind)])
    if spread == Spread.EDGES:
        days = random.choice([FIRST_DATE, LAST_DATE if kind == Kind.DATE else LATE_DATE])
    elif spread == Spread.WIDE:
        days = random.randint(FIRST_DATE // 2, 3_000_000)
    else:
        days = random.choice(SPECIAL_DATES) + random.choice([0, 0, random.randint(-400, 400)])
    if kind == Kind.DATE:
        return days
    micros = random.choice([0, MICROS_PER_DAY - 1, random.randrange(MICROS_PER_DAY)])
    return days * MICROS_PER_DAY + micros - micros % random.choice([1, 1000, 1_000_000])


def draw_value(random: Random, spread: Spread, kind: Kind, precision: int, scale: int) -> Value:
    if spread == Spread.EDGES and random.random() < 0.6:
        spread = Spread.SMALL
    if kind == Kind.BOOL:
        return random.randint(0, 1)
    if kind in INTEGERS:
        most = 2 ** (INTEGER_BITS[kind] - 1) - 1
        return draw_integer(random, spread, -most - 1, most)
    if kind == Kind.NUMERIC:
        most = 10**precision - 1
        unit = 10 ** random.randint(0, scale) if spread == Spread.SMALL else 1
        return max(-most, min(most, int(draw_integer(random, spread, -most, most) * unit)))
    if kind in FLOATS:
        return draw_float(random, spread, kind)
    if kind == Kind.TEXT:
        length = random.randint(0, 3 if spread == Spread.SMALL else 12)
        return "".join(random.choices(TEXT_PIECES, k=length))
    return draw_time(random, spread, kind)


def draw_column(
    random: Random, name: str, kind: Kind, rows: int, null_share: float, wildness: float = 0.3
) -> Column:
    spread = Spread.SMALL
    if random.random() < wildness:
        spread = random.choice([Spread.WIDE, Spread.EDGES])
    precision = scale = 0
    if kind == Kind.NUMERIC:
        precision = random.choice([3, 6, 9, 12, 15, 18, 18, 20, 28, 38])
        scale = min(precision, random.choice([0, 1, 2, 2, 2, 4, 6, 10, 18 if rows > 1 else 3]))
    cardinality = min(rows, random.choice([1, 2, 5, 30, rows, rows]))
    pool = [draw_value(random, spread, kind, precision, scale) for _ in range(cardinality)]
    hot_share = random.choice([0, 0, 0.5])
    values = [pool[0] if random.random() < hot_share else random.choice(pool) for _ in range(rows)]
    values = [None if random.random() < null_share else value for value in values]
    return Column(name, kind, values, precision, scale)


def clustered(random: Random, column: Column) -> Column:
    """Sorts the values, and perhaps shuffles runs of them: chunks then have narrow ranges."""
    # NULL and NaN compare with nothing, and end up in runs of their own.
    values = sorted(
        column.values, key=lambda v: (1, 0) if v is None else (2, 0) if v != v else (0, v)
    )
    length = max(1, len(values) // random.choice([1, 1, 3, 10]))
    runs = [values[start : start + length] for start in range(0, len(values), length)]
    random.shuffle(runs)
    return replace(column, values=[value for run in runs for value in run])


def draw_table(random: Random, row_counts: list[int]) -> Table:
    rows = random.choice(row_counts)
    columns = []
    for kind in STORED:
        for index in range(COLUMNS_PER_KIND):
            null_share = 1 if random.random() < 0.03 else random.choice([0, 0, 0.05, 0.4])
            column = draw_column(random, f"{kind}_{index}", kind, rows, null_share)
            if kind == Kind.TEXT and random.random() < 0.5:
                column = replace(column, as_dictionary=True)
            columns.append(clustered(random, column) if random.random() < 0.4 else column)
    return Table(rows, columns)
