"""Seeded tables that refer to each other: facts, and dimensions in a star, a chain and a loop.

A Domain is a set of values that columns of several tables share, each in a type of its own, so that
an int2 may be joined to a numeric or a date to a timestamp. Floats are small multiples of a
quarter. Their sums are then exact in any order, so PostgreSQL's own answer is the right one.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from random import Random

from model import FLOATS, INTEGERS, MICROS_PER_DAY, TIMES, Column, Kind, Table, Value, infinity
from tables import INTEGER_BITS

# A value apart from any type. A time is in microseconds, and only infinities and NaN are floats.
Member = int | Fraction | float | str

FACTS = "facts"
# The dimensions whose keys each table has. The key of `d2` is also its own `parent_` columns.
REFERENCES = {FACTS: ["d0", "d1", "d2"], "d0": ["d3"], "d1": [], "d2": [], "d3": ["d4"], "d4": []}
DIMENSION_ROWS = [1, 6, 20, 40, 40, 130, 300, 300, 2500]


def column_type(kind: Kind, precision: int = 0, scale: int = 0) -> Column:
    return Column("", kind, [], precision, scale)


INTEGER_TYPES = [*map(column_type, INTEGERS)]
NUMERIC_TYPES = [column_type(Kind.NUMERIC, *digits) for digits in [(9, 0), (12, 2), (30, 4)]]
FLOAT_TYPES = [*map(column_type, FLOATS)]
TIME_TYPES = [*map(column_type, TIMES)]
TEXT_TYPES = [column_type(Kind.TEXT)]
BOOL_TYPES = [column_type(Kind.BOOL)]
WORDS = ["", "a", "A", "ab", "a b", "north", "North", "süd", "east/1", "eastern/2", "西", "it's"]


def stored(member: Member, like: Column) -> Value:
    """Gives the member as a column of that type holds it, or None if it cannot."""
    if isinstance(member, str):
        return member
    if like.kind in FLOATS:
        return float(member) if isinstance(member, float) or -(2**20) < member < 2**20 else None
    if isinstance(member, float):
        return infinity(like.kind) if member > 0 else ~infinity(like.kind)
    number = Fraction(member * 10**like.scale, MICROS_PER_DAY if like.kind == Kind.DATE else 1)
    end = 10**like.precision if like.precision else 2 ** (INTEGER_BITS.get(like.kind, 64) - 1)
    fits = -end + bool(like.precision) <= number < end
    return int(number) if number.denominator == 1 and fits else None


@dataclass(frozen=True, eq=False)
class Domain:
    name: str
    members: Sequence[Member]
    # Each holds every member.
    types: list[Column]
    # Values that are in no key, but would be if they were cut to a narrower type.
    near_misses: Sequence[Member] = ()
    # No number has more before its point.
    digits: int = 0

    def column(self, random: Random, name: str, rows: int, null_share: float) -> Column:
        like = random.choice(self.types)
        members = [*self.members, *self.near_misses]
        if len(members) > 4 * rows:
            members = [self.members[0], *random.sample(members, 4 * rows)]
        pool = [value for member in members if (value := stored(member, like)) is not None]
        # One value is common, so that it repeats in any but the smallest table.
        pool += pool[:1] * (len(pool) // 8)
        values: list[Value] = [*random.choices(pool, k=rows)]
        for row in random.sample(range(rows), round(rows * null_share)):
            values[row] = None
        return named(random, like, name, values)


def named(random: Random, like: Column, name: str, values: list[Value]) -> Column:
    as_dictionary = like.kind == Kind.TEXT and random.random() < 0.5
    return replace(like, name=name, values=values, as_dictionary=as_dictionary)


def number_domain(name: str, members: Sequence[int | Fraction], types: list[Column]) -> Domain:
    least, most = min(members), max(members)
    samples = [least, most, *members[:8]]
    types = [like for like in types if all(stored(x, like) is not None for x in samples)]
    return Domain(name, members, types, digits=len(str(int(max(-least, most)))))


def draw_key_domain(random: Random, name: str, size: int, shape: str) -> Domain:
    def sparse(bits: int) -> list[int]:
        edges = [-(2**bits), 2**bits - 1]
        drawn = (random.randrange(-(2**bits), 2**bits) for _ in range(size))
        return [*dict.fromkeys([*drawn, *edges])]

    if shape == "bool":
        return Domain(name, [0, 1], BOOL_TYPES)
    if shape == "text":
        prefix = random.choice(["", "é", "https://example.com/" * 3])
        texts = [*WORDS, *(f"{prefix}{n * 7}" for n in range(size))][:size]
        return Domain(name, texts, TEXT_TYPES, [f"{text} " for text in texts[:3]])
    if shape == "float":
        quarters = [Fraction(n - size // 2, 4) for n in range(size)]
        members: list[Member] = [math.nan, math.inf, -math.inf, *quarters]
        return Domain(name, members, FLOAT_TYPES, [-0.0], digits=4)
    if shape == "day":
        first = random.choice([-size // 2, 19_700])
        days: list[Member] = [(first + n) * MICROS_PER_DAY for n in range(size)]
        days += random.choice([[], [math.inf, -math.inf]])
        return Domain(name, days, TIME_TYPES, [first * MICROS_PER_DAY + n for n in (-1, 1)])
    if shape == "moment":
        return Domain(name, sparse(50), TIME_TYPES[1:])
    start = random.choice([0, 1, 1, -size // 2, 30_000, 10**15, 2**63 - size])
    shapes: dict[str, Sequence[int | Fraction]] = {
        "dense": range(start, start + size),
        "sparse": sparse(random.choice([15, 31, 63])),
        "decimal": [Fraction(n - 5, 4) for n in range(size)],
        "wide": sparse(70),
    }
    numbers = shapes[shape]
    domain = number_domain(name, numbers, [*INTEGER_TYPES * 3, *NUMERIC_TYPES, FLOAT_TYPES[1]])
    misses = [n + step for n in numbers[:2] for step in (2**16, 2**32, 2**64, Fraction(1, 4))]
    # A float could not tell the larger ones from their neighbours.
    has_floats = FLOAT_TYPES[1] in domain.types
    misses = [n for n in misses if n < 2**20 or not has_floats]
    return replace(domain, near_misses=misses, digits=6 if has_floats else 22)


# Successive dimensions take these in turn, so that a few seeds have them all.
KEY_SHAPES = [
    *[["dense"], ["text"], ["sparse"], ["dense", "text"], ["day"], ["dense"], ["decimal"]],
    *[["sparse", "bool", "day"], ["float"], ["dense"], ["wide"], ["moment"], ["dense", "dense"]],
    *[["bool"], ["text", "sparse"], ["sparse"], ["text"]],
]


def draw_attributes(random: Random) -> list[Domain]:
    """Every table has a column of each."""
    moments = [random.randrange(-(10**14), 10**14) for _ in range(200)]
    return [
        number_domain("size", range(-2, 9), INTEGER_TYPES),
        number_domain("bytes", [random.getrandbits(45) for _ in range(90)], INTEGER_TYPES),
        number_domain(
            "price", [Fraction(n, 100) for n in range(-501, 9000, 37)], NUMERIC_TYPES[1:]
        ),
        number_domain("wide", [random.getrandbits(70) - 2**68 for _ in range(30)], NUMERIC_TYPES),
        number_domain("ratio", [Fraction(n, 4) for n in range(-9, 70)], FLOAT_TYPES),
        Domain("flag", [1, 0], BOOL_TYPES),
        Domain("due", [n * MICROS_PER_DAY for n in range(19_700, 19_790)], TIME_TYPES[:1]),
        Domain("seen", moments, TIME_TYPES[1:]),
        Domain("tag", WORDS, TEXT_TYPES),
        Domain("path", [f"{word}/{n}" for word in WORDS for n in range(25)], TEXT_TYPES),
    ]


@dataclass
class Resident:
    """A table with its name, and what a query may rely on."""

    name: str
    table: Table
    # By the column's name.
    domains: dict[str, Domain]
    # Unique wherever none of them is NULL.
    key: list[str]
    # PostgreSQL lets a query that groups by these select the other columns.
    primary_key: list[str]


def draw_keys(random: Random, domains: list[Domain], rows: int, null_count: int) -> list[Column]:
    tuples = [*itertools.product(*(domain.members for domain in domains))]
    rows = min(rows, len(tuples))
    keys = tuples[:rows] if random.random() < 0.3 else random.sample(tuples, rows)
    columns = []
    for index, domain in enumerate(domains):
        like = random.choice(domain.types)
        values = [stored(key[index], like) for key in keys]
        columns.append(named(random, like, domain.name, values))
    for _ in range(null_count):
        # These rows repeat each other, which does no harm, since they match nothing.
        place = random.randrange(rows)
        for column in columns:
            column.values.insert(place, None if column is columns[-1] else column.values[0])
    return columns


def draw_star(seed: int, fact_rows: int) -> list[Resident]:
    """Gives the facts first."""
    random = Random(seed)
    attributes = draw_attributes(random)
    sizes, keys = {FACTS: fact_rows}, dict[str, list[Domain]]({FACTS: []})
    for index, name in enumerate([*REFERENCES][1:]):
        shapes = KEY_SHAPES[(5 * seed + index) % len(KEY_SHAPES)]
        sizes[name] = random.choice(DIMENSION_ROWS)
        size = math.ceil((1.3 * sizes[name]) ** (1 / len(shapes)))
        keys[name] = [
            draw_key_domain(random, f"{name}_k{i}", size, shape) for i, shape in enumerate(shapes)
        ]
    # Every table numbers its rows, which is the only key of the facts.
    ids = Domain("id", range(40), INTEGER_TYPES, digits=5)
    residents = []
    for name, references in REFERENCES.items():
        null_count = random.choice([0, 0, 2])
        columns = draw_keys(random, keys[name], sizes[name], null_count) if keys[name] else []
        rows = len(columns[0].values) if columns else fact_rows
        others = {d.name: d for target in references for d in keys[target]}
        others |= {f"parent_{d.name}": d for d in keys[name] if name == "d2"}
        others |= {d.name: d for d in attributes}
        for column_name, domain in others.items():
            null_share = random.choice([0, 0, 0.03, 0.25])
            columns.append(domain.column(random, column_name, rows, null_share))
        table = Table(rows, [Column("id", Kind.INT4, [*range(rows)]), *columns])
        key = [domain.name for domain in keys[name] or [ids]]
        domains = {domain.name: domain for domain in [ids, *keys[name]]} | others
        primary_key = ["id"] if null_count else key
        residents.append(Resident(name, table, domains, key, primary_key))
    return residents
