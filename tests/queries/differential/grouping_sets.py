"""Seeded grouping sets, and keys that suit them."""

import re
from dataclasses import replace
from random import Random

from expressions import Expressions
from model import INTEGERS, TIMES, Kind
from terms import Term, compose, joined, verbatim

MOST_SETS = 80


def draw_key(rows: Expressions, column: Term) -> Term:
    if rows.chance(0.6):
        return column
    choices = [compose(Kind.BOOL, "({} IS NULL)", column)]
    if column.kind in INTEGERS:
        choices += [
            compose(column.kind, "({} % 3::int2)", column),
            compose(Kind.BOOL, "({} > 2)", column),
            rows.quotient(compose(Kind.NUMERIC, "{}::numeric", column), verbatim(Kind.INT4, "4")),
            replace(
                compose(Kind.NUMERIC, "CASE WHEN {} > 2 THEN 1.25 ELSE 3 END", column), scale=2
            ),
        ]
    if column.kind in [*INTEGERS, *TIMES]:
        choices.append(compose(Kind.TEXT, "{}::text", column))
    if column.kind == Kind.TEXT:
        choices.append(compose(Kind.TEXT, "substr({}, 1, 1)", column))
    return rows.random.choice(choices)


def draw_set_keys(rows: Expressions) -> list[Term]:
    """Each reads a column of its own, so that no expression of some of them equals another."""
    count = min(rows.random.choice([1, 2, 2, 3, 3, 4, 7]), len(rows.leaves))
    return [draw_key(rows, column) for column in rows.random.sample(rows.leaves, count)]


def in_order(template: str) -> str:
    """Numbers the slots by their first use, since ties are broken by the keys in that order."""
    slots = [*dict.fromkeys(re.findall(r"\d+", template))]
    return re.sub(r"\d+", lambda slot: str(slots.index(slot[0])), template)


def draw_sets(random: Random, key_count: int) -> str:
    """What follows GROUP BY, as a template with a numbered slot for each key."""

    def keys(least: int) -> str:
        slots = [f"{{{random.randrange(key_count)}}}" for _ in range(random.randint(least, 2))]
        return slots[0] if len(slots) == 1 else f"({', '.join(slots)})"

    def item(depth: int) -> tuple[str, int]:
        """Also gives the number of its sets."""
        count = random.randint(1, 4)
        match random.randrange(5 if depth > 0 else 3):
            case 0:
                return keys(0), 1
            case 1:
                return f"ROLLUP ({', '.join(keys(1) for _ in range(count))})", count + 1
            case 2:
                return f"CUBE ({', '.join(keys(1) for _ in range(count))})", 2**count
            case _:
                texts, counts = zip(*(item(depth - 1) for _ in range(count + 1)), strict=True)
                return f"GROUPING SETS ({', '.join(texts)})", sum(counts)

    while True:
        text, sets = item(2)
        if random.random() < 0.3:
            other, other_sets = item(1)
            text, sets = f"{text}, {other}", sets * other_sets
        missing = [f"{{{i}}}" for i in range(key_count) if f"{{{i}}}" not in text]
        if missing and random.random() < 0.5:
            text = ", ".join([*missing, text])
        elif missing:
            text = f"GROUPING SETS ({', '.join([*missing, text])})"
        if sets <= MOST_SETS:
            return random.choice(["", "", "", "ALL ", "DISTINCT "]) + in_order(text)


def grouping_call(keys: list[Term], places: list[int]) -> Term:
    """The reference calls the keys g0, g1..."""
    args = joined([replace(keys[place], reference=f"g{place}") for place in places])
    return replace(compose(Kind.INT4, "grouping({})", args), whole=3, samples=("0", "1", "2", "3"))
