"""Tables and queries that take a dedicated scan down each of its paths."""

import enum
import math
from dataclasses import dataclass
from random import Random

from dashboard_queries import Dashboard
from dashboard_tables import FLOAT_EDGES, INT8_EDGES, PREFIXES, Columns, pool_of
from model import Column, Kind, Table, Value

# A call of over 65,536 rows is not small.
VISIT_ROWS = 70_000
# The whole device selects among a group's values from 262,145 on.
READING_ROWS = 290_000
PRIMER_ROWS = 200
# A primed check has a parameter in place of this 0.
ALL_ROWS = "id >= 0"
# PostgreSQL rounds each addition of floats. So for these it sums a twin column of numerics.
TWINS = {"rare": "rare_twin", "wild": "wild_twin"}


class Path(enum.Flag):
    """What EXPLAIN ANALYZE must show."""

    ANY = 0
    PRUNES = enum.auto()  # the device drops groups or rows
    COLLECTS = enum.auto()  # it counts the distinct values, or selects the percentiles
    # These three hold only on one device, whose group buffer has room for all the groups.
    PRUNES_FEW = enum.auto()  # as PRUNES, of a few thousand groups
    KEEPS_GROUPS = enum.auto()  # they are not copied to the host, even to be merged
    SPILLS = enum.auto()  # the table is too small, and yet no row is read twice
    # In a small group buffer, the rows are read several times.
    PARTITIONS = enum.auto()


@dataclass(frozen=True)
class Check:
    query: Dashboard
    paths: Path
    # A call of the same plan on the last PRIMER_ROWS goes first, and so sizes its table.
    is_primed: bool = False
    reads_resident_table: bool = False


def draw_visits(random: Random) -> Table:
    rows = VISIT_ROWS
    columns = Columns(random, rows)

    def add(name: str, kind: Kind, pool: list[Value], null_share: float = 0.02) -> None:
        digits = (30, 4) if kind == Kind.NUMERIC else (0, 0)
        columns.add(name, kind, pool, digits, null_shares=[null_share])

    def integers(count: int, bits: int) -> list[Value]:
        return pool_of(count, lambda: random.randrange(-(2**bits), 2**bits))

    def add_with_twin(name: str, numbers: list[int]) -> None:
        columns.drawn.append(Column(name, Kind.FLOAT8, [*map(float, numbers)]))
        columns.drawn.append(Column(TWINS[name], Kind.NUMERIC, [*numbers]))

    prefixes = random.sample(PREFIXES[:5], 3)
    add("kind", Kind.INT2, [*range(-2, 4)])
    add("item", Kind.INT4, [*range(-50, 2500)])
    add("shop", Kind.INT8, integers(2500, 40))
    add("visitor", Kind.INT8, integers(60_000, 45))
    add("token", Kind.INT8, [*INT8_EDGES * 20, *integers(3000, 63)])
    add("url", Kind.TEXT, pool_of(6000, lambda: f"{random.choice(prefixes)}{random.random():.4}"))
    add("quantity", Kind.INT4, [*range(-3, 8)], null_share=0.3)
    add("bytes", Kind.INT8, integers(rows, 61))
    add("wide", Kind.NUMERIC, integers(rows, 90))
    add("latency", Kind.FLOAT8, pool_of(rows, lambda: random.randint(-(2**20), 2**24) / 8))
    add("odd", Kind.FLOAT8, [*pool_of(500, lambda: random.gauss(0, 9)), *FLOAT_EDGES])
    # No segment has so many outliers of the first that its sums are widened. All do of the second.
    rare = [random.randint(-999, 999) for _ in range(rows)]
    for row in range(random.randrange(100), rows, rows // 7):
        rare[row] = (2 * rare[row] + 1) << 300
    add_with_twin("rare", rare)
    shifts = [0] * 50 + [150, 900]
    add_with_twin("wild", [random.randint(-999, 999) << random.choice(shifts) for _ in range(rows)])
    return Table(rows, columns.drawn)


def draw_readings(random: Random) -> Table:
    rows = range(READING_ROWS)
    sensors: list[Value] = [7 if random.random() < 0.95 else random.randrange(900) for _ in rows]
    # Most lie close together, so that selection takes several rounds.
    levels: list[Value] = [
        random.choice([None, *FLOAT_EDGES]) if row % 100 == 0 else 1 + random.random() / 1e9
        for row in rows
    ]
    # Each row beats all that came before, but no chunk's range gives that away.
    rising: list[Value] = [READING_ROWS - 9 if row == 0 else row for row in rows]
    return Table(
        READING_ROWS,
        [
            Column("id", Kind.INT4, [*rows]),
            Column("sensor", Kind.INT4, sensors),
            Column("level", Kind.FLOAT8, levels),
            Column("rising", Kind.INT4, rising),
        ],
    )


def groups(
    keys: list[str],
    outputs: list[str],
    order: list[str] | None = None,
    cut: tuple[int | None, int] = (None, 0),
    having: str = "",
) -> Dashboard:
    """`cut` is the LIMIT and the OFFSET."""
    source = f"FROM t WHERE {ALL_ROWS}"
    source += f" GROUP BY {', '.join(keys)}" if keys else ""
    source += f" HAVING {having}" if having else ""
    return Dashboard([*keys, *outputs], source, order or keys, keys, *cut)


def outgrown(query: Dashboard, paths: Path) -> Check:
    return Check(query, paths, is_primed=True)


def ranked(kind: str, fraction: float, order: str, where: str = "") -> str:
    test = f" FILTER (WHERE {where})" if where else ""
    return f"percentile_{kind}({fraction}) WITHIN GROUP (ORDER BY {order}){test}"


def top_groups() -> list[Check]:
    many = Path.PRUNES | Path.KEEPS_GROUPS | Path.PARTITIONS
    totals = ["count(*)", "sum(bytes)", "min(latency)"]
    return [
        Check(groups(["visitor"], totals, ["sum(bytes) DESC NULLS LAST"], (10, 300)), many),
        Check(groups(["visitor"], totals, ["count(*)"], (25, 7)), many),
        Check(groups(["visitor"], ["count(*)"], ["avg(bytes)"], (5, 0)), many),
        Check(groups(["visitor"], ["sum(latency)"], ["sum(latency)"], (20, 1)), many),
        Check(groups(["token", "url"], ["count(*)"], ["url DESC", "token"], (30, 1500)), Path.ANY),
        Check(groups(["id"], ["max(quantity)"], ["max(quantity) DESC"], (9, 0)), many),
        Check(groups(["item"], ["avg(latency)"], ["avg(latency) DESC"], (3, 2)), Path.PRUNES_FEW),
        Check(groups(["url"], ["min(token)"], ["count(*) DESC"], (12, 0)), Path.PRUNES_FEW),
        # Nearly all the averages tie, and only the host can tell.
        Check(groups(["shop"], ["count(*)"], ["avg(quantity / 7)"], (5, 0)), Path.ANY),
        Check(groups(["visitor"], totals, having="count(*) > 5 AND sum(bytes) > 0"), many),
        Check(groups(["shop"], totals, having="min(quantity) < 0"), Path.ANY),
        Check(groups(["id"], [], ["id % 7"], (5, 40_000), having="min(kind) > -2"), Path.ANY),
    ]


def top_texts() -> list[Check]:
    """The device compares only the pool's strings. A call with outliers does not stay staged."""
    queries = [
        groups(["url"], ["sum(wild)"], ["url DESC NULLS LAST"], (12, 30)),
        groups(["kind", "url"], ["sum(wild)"], ["kind DESC", "url NULLS FIRST"], (40, 0)),
    ]
    return [Check(query, Path.PRUNES_FEW, reads_resident_table=True) for query in queries]


def distinct_counts() -> list[Check]:
    def counts(*values: str) -> list[str]:
        return [f"count(DISTINCT {value})" for value in values]

    filtered = "count(DISTINCT 70 / quantity) FILTER (WHERE quantity <> 0)"
    absent = "count(DISTINCT item) FILTER (WHERE kind > 9)"
    queries = [
        groups([], counts("visitor", "token", "url", "odd", "kind")),
        groups([], [filtered, absent, "sum(wild)", *counts("latency * 3")]),
        groups(["kind"], [*counts("visitor", "token", "url"), absent]),
        groups(["item"], [*counts("kind", "item", "odd"), filtered, "sum(rare)"]),
        groups(["token"], counts("bytes", "nullif(kind, 1)", "latency + 1")),
        groups(["url", "kind"], counts("quantity"), [*counts("quantity")], (10, 900)),
        groups(["visitor"], counts("url"), having="count(DISTINCT url) > 5"),
    ]
    return [Check(query, Path.COLLECTS) for query in queries]


def percentiles() -> list[Check]:
    few = [ranked("cont", 0.5, "latency"), ranked("disc", 0.9, "token DESC")]
    many = [ranked("disc", n / 29, "bytes") for n in range(30)]
    others = [ranked("disc", 0.3, "url"), ranked("disc", 0.99, "odd DESC", "quantity > 0")]
    edges = [ranked("disc", fraction, "token") for fraction in (0, 0.5, 1)]
    constant = [ranked("cont", 0.4, "kind * 0"), ranked("disc", 0.5, "item", "kind > 9")]
    queries = [
        groups([], [*few, *others, *edges, *constant, "count(DISTINCT shop)", "sum(wild)"]),
        groups(["kind"], [*many, *constant, ranked("cont", 0.25, "latency * 2")]),
        groups(["item"], [*few, *others, "sum(wild)"]),
        groups(["shop"], [*edges, "count(DISTINCT kind)", "sum(rare)"]),
        groups(["visitor"], few, [f"{few[0]} DESC NULLS LAST"], (40, 3)),
    ]
    # Zones leave few rows, and the sums are widened to take far more room than their values do.
    sums = [f"sum(wild) FILTER (WHERE item > {n})" for n in range(80)]
    widened = Dashboard([few[0], *sums], "FROM t WHERE id < 900")
    return [
        *(Check(query, Path.COLLECTS) for query in queries),
        Check(widened, Path.COLLECTS, reads_resident_table=True),
    ]


def spills() -> list[Check]:
    totals = ["count(*)", "sum(bytes)", "max(url)", "bit_xor(token)", "sum(latency)"]
    extremes = ["min(wide)", "max(wide)", "sum(wide)"]
    sampled = "min(id) % 50 = 3"
    return [
        outgrown(groups(["shop"], totals), Path.SPILLS),
        outgrown(groups(["item"], ["count(*)", "min(odd)"]), Path.SPILLS),
        outgrown(groups(["token", "kind"], totals, having=sampled), Path.SPILLS),
        outgrown(groups(["visitor"], totals, ["count(*) DESC"], (10, 0)), Path.SPILLS),
        outgrown(groups(["token"], ["sum(rare)"]), Path.SPILLS),
        outgrown(groups(["visitor"], ["sum(rare)"], ["abs(sum(rare)) DESC"], (20, 0)), Path.ANY),
        outgrown(groups(["shop"], ["sum(wild)", "sum(rare)"]), Path.ANY),
        outgrown(groups(["shop"], ["count(DISTINCT url)", ranked("cont", 0.1, "bytes")]), Path.ANY),
        outgrown(groups(["shop"], extremes), Path.ANY),
        Check(groups(["visitor"], extremes, ["max(wide) DESC NULLS LAST"], (10, 0)), Path.ANY),
        # Each row is its group's best so far.
        Check(groups(["kind"], ["max(id::numeric(30) * 1e20)", "min(wide)"]), Path.ANY),
    ]


def visit_checks() -> list[Check]:
    return [*top_groups(), *top_texts(), *distinct_counts(), *percentiles(), *spills()]


def reading_checks() -> list[Check]:
    levels = [ranked("cont", 0.5, "level"), *(ranked("disc", f, "level") for f in (0, 0.999))]
    others = [ranked("cont", 0.01, "rising DESC"), ranked("disc", 1 / math.pi, "sensor")]

    def top_rows(order: list[str], limit: int, offset: int = 0) -> Check:
        query = Dashboard(["id", "level"], "FROM t", order, ["id"], limit, offset)
        return Check(query, Path.PRUNES)

    return [
        Check(groups([], [*levels, *others]), Path.COLLECTS),
        Check(groups(["sensor"], [*levels, others[0]]), Path.COLLECTS),
        top_rows(["rising DESC"], 20),
        top_rows(["-rising"], 100, 700),
        top_rows(["(sensor = 7) DESC", "id DESC"], 5),
        top_rows(["level DESC"], 10, 400),
    ]
