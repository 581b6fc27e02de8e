"""Seeded tables of events, with columns that suit each stage of a staged call.

The values of a float column are small multiples of one power of two. Their sums are then exact in
any order, so PostgreSQL's own answer is the right one.
"""

import math
from collections.abc import Callable, Sequence
from random import Random

from model import MICROS_PER_DAY, Column, Kind, Table, Value, infinity

INT8_EDGES = [-(2**63), -(2**63) + 1, -(2**63) + 2, -1, 0, 2**63 - 3, 2**63 - 2, 2**63 - 1]
FLOAT_EDGES = [math.nan, math.inf, -math.inf, 0.0, 5e-324, -1e-310, 1e-40, 1e38, -1e300, 1e300]
# The device compares seven bytes at a time, and leaves ties past 252 bytes to the host.
PREFIXES = ["", "abcdef", "abcdefg", "https://example.com/é/", "日本語" * 9, "x" * 249, "y" * 300]
SUFFIXES = ["", "a", "b", "A", "é", "ÿ", "日", "🙂", "/", "1", "item"]
# The first day and the number of days: minutes, weeks and years around 1970 and now, and ages.
PERIODS = [(-0.002, 0.004), (-20, 40), (19_700, 800), (-26_000, 9000), (-900_000, 1_800_000)]


class Columns:
    """Draws the columns of one table."""

    def __init__(self, random: Random, rows: int) -> None:
        self._random = random
        self._rows = rows
        self.drawn = [Column("id", Kind.INT4, list(range(rows)))]

    def add(
        self,
        name: str,
        kind: Kind,
        pool: Sequence[Value],
        digits: tuple[int, int] = (0, 0),
        null_shares: Sequence[float] = (0, 0.02, 0.3),
    ) -> None:
        """Takes the values from the pool, evenly or with a skew towards its first."""
        random = self._random
        null_share, skew = random.choice(null_shares), random.choice([1, 1, 3])
        values = [
            None if random.random() < null_share else pool[int(len(pool) * random.random() ** skew)]
            for _ in range(self._rows)
        ]
        as_dictionary = kind == Kind.TEXT and random.random() < 0.5
        self.drawn.append(Column(name, kind, values, *digits, as_dictionary))


def pool_of(count: int, draw: Callable[[], Value]) -> list[Value]:
    return [draw() for _ in range(count)]


def draw_events(random: Random, rows: int) -> Table:
    columns = Columns(random, rows)

    def integers(count: int, bits: int) -> list[Value]:
        return pool_of(count, lambda: random.randrange(-(2**bits), 2**bits))

    def floats(exponents: list[int], bits: int) -> list[Value]:
        exponent = random.choice(exponents)
        return pool_of(rows, lambda: math.ldexp(random.randint(-(2**bits) // 4, 2**bits), exponent))

    def url() -> str:
        return random.choice(prefixes) + "".join(random.choices(SUFFIXES, k=random.randint(0, 4)))

    def times(kind: Kind, unit: int) -> list[Value]:
        first, days = random.choice(PERIODS)
        drawn = [math.floor((first + days * random.random()) * unit) for _ in range(rows // 2)]
        # Some lie on either side of a bucket's start.
        drawn += [time - time % unit - random.randint(0, 1) for time in drawn[:50]]
        drawn += [infinity(kind), ~infinity(kind)] * random.choice([0, 0, 0, 10])
        return [*drawn]

    prefixes = random.sample(PREFIXES, 3)
    columns.add("tenant", Kind.INT4, range(40), null_shares=[0, 0.02])
    columns.add("kind", Kind.INT2, range(-2, 4))
    columns.add("flag", Kind.BOOL, [0, 1, 1, 1])
    columns.add("item", Kind.INT4, range(-50, random.choice([100, 700])))
    columns.add("visitor", Kind.INT8, integers(rows // 3, random.choice([20, 40, 62])))
    columns.add("token", Kind.INT8, [*INT8_EDGES * 5, *integers(200, 63)])
    columns.add("region", Kind.TEXT, ["", "north", "North", "süd", "east", "eastern", "西"])
    columns.add("url", Kind.TEXT, pool_of(random.choice([300, 3000]), url))
    columns.add("ts", Kind.TIMESTAMP, times(Kind.TIMESTAMP, MICROS_PER_DAY))
    columns.add("tz", Kind.TIMESTAMPTZ, times(Kind.TIMESTAMPTZ, MICROS_PER_DAY))
    columns.add("day", Kind.DATE, times(Kind.DATE, 1))
    columns.add("quantity", Kind.INT4, range(-3, 8))
    # Floats cannot tell these apart.
    columns.add("close", Kind.INT8, range(2**40, 2**40 + 50))
    columns.add("bytes", Kind.INT8, integers(rows, random.choice([31, 45, 61])))
    columns.add("price", Kind.NUMERIC, range(-500, 100_000), (12, 2))
    columns.add("wide", Kind.NUMERIC, integers(500, random.choice([50, 90])), (30, 4))
    columns.add("latency", Kind.FLOAT8, floats([-3, -3, -20, -140, -115, 95, 200], 24))
    columns.add("ratio", Kind.FLOAT4, floats([-4], 7))
    columns.add("odd", Kind.FLOAT8, [*pool_of(100, lambda: random.gauss(0, 9)), *FLOAT_EDGES])
    columns.add("spiky", Kind.FLOAT8, [*range(2000), math.nan, math.inf, -math.inf])
    columns.add("absent", Kind.TIMESTAMP, [0], null_shares=[1, 0.999])
    return Table(rows, columns.drawn)


def draw_lookups(random: Random, rows: int) -> Table:
    """A shuffled column of each encoding that an index can list, with about 200 values each."""
    columns = Columns(random, rows)

    def add(name: str, kind: Kind, pool: Sequence[Value], digits: tuple[int, int] = (0, 0)) -> None:
        columns.add(name, kind, pool, digits, null_shares=[0.05])

    def integers(bits: int) -> list[Value]:
        edges: list[Value] = [-(2**bits), 2**bits - 1]
        return pool_of(200, lambda: random.randrange(-(2**bits), 2**bits)) + edges

    add("by_byte", Kind.INT4, range(-100, 100))
    add("by_offset", Kind.INT8, range(10**15, 10**15 + 200))
    add("by_int2", Kind.INT2, integers(15))
    add("by_int4", Kind.INT4, integers(31))
    add("by_int8", Kind.INT8, integers(63))
    add("by_float4", Kind.FLOAT4, [*(n / 4 for n in range(-99, 99)), math.nan, math.inf])
    add("by_float8", Kind.FLOAT8, [*pool_of(200, lambda: random.gauss(0, 9)), *FLOAT_EDGES])
    add("by_numeric", Kind.NUMERIC, integers(36), (12, 2))
    add("by_date", Kind.DATE, [*range(-99, 99), infinity(Kind.DATE), ~infinity(Kind.DATE)])
    add("by_time", Kind.TIMESTAMP, integers(50))
    add("by_text", Kind.TEXT, ["", *(f"é{n}" for n in range(200))])
    add("wide", Kind.NUMERIC, integers(90), (30, 4))
    add("flag", Kind.BOOL, [0, 1])
    add("kind", Kind.INT2, range(5))
    return Table(rows, columns.drawn)
