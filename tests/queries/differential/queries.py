"""Seeded queries, kept in parts so that the oracle can run them in stages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from random import Random

from expressions import Expressions, within_limits
from grouping_sets import draw_set_keys, draw_sets, grouping_call
from model import (
    DECIMALS,
    DRAWN,
    EXACT,
    INTEGERS,
    NUMBERS,
    NUMERICS,
    TIMES,
    Column,
    Kind,
    Request,
    Table,
)
from rationals import ONE_ARGUMENT, TWO_ARGUMENTS
from terms import NUMERIC_LIMITS, Term, compose, joined, standing_for, verbatim

DIRECTIONS = ["", " ASC", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
# A sum of up to a million rows.
SUM_DIGITS = 6
COUNT = replace(verbatim(Kind.INT8, "count(*)"), whole=SUM_DIGITS)


@dataclass(frozen=True)
class Aggregate:
    call: Term
    # If set, the reference collects the arguments and this function of rationals.py takes them.
    exact_function: str | None = None
    takes_floats: bool = False
    # If so, it has this value only as an output. Anything else sees PostgreSQL's numeric.
    is_output_only: bool = False


@dataclass(frozen=True)
class Query:
    """Outputs, HAVING and ORDER BY call the keys k0, k1... and the aggregates a0, a1..."""

    outputs: list[Term]
    is_grouped: bool
    keys: list[Term]
    aggregates: list[Aggregate]
    where: Term | None = None
    having: Term | None = None
    distinct: bool = False
    order: list[tuple[Term, str]] = field(default_factory=list)
    limit: int | None = None
    offset: int | None = None
    # How GROUP BY and ORDER BY refer to an output: "expression", "alias" or "ordinal".
    naming: str = "expression"
    call_count: int = 1
    parameters: list[Column] = field(default_factory=list)
    ranges: list[tuple[int, int]] = field(default_factory=list)
    # See draw_sets(). The last aggregate is then grouping() of all the keys.
    sets: str | None = None

    def final_terms(self) -> list[Term]:
        having = [self.having] if self.having else []
        return [*self.outputs, *having, *(term for term, _ in self.order)]

    def terms(self) -> list[Term]:
        return [*self.final_terms(), *self.keys, *([self.where] if self.where else [])]

    def used_aggregates(self) -> dict[str, Aggregate]:
        words = set(re.findall(r"\w+", " ".join(term.reference for term in self.final_terms())))
        return {f"a{i}": call for i, call in enumerate(self.aggregates) if f"a{i}" in words}

    @property
    def is_cut(self) -> bool:
        return self.limit is not None or self.offset is not None

    def mention(self, term: Term) -> str:
        outputs = [output.sql for output in self.outputs]
        if term.sql not in outputs or self.naming == "expression":
            return term.sql
        index = outputs.index(term.sql)
        return f"o{index}" if self.naming == "alias" else str(index + 1)

    def request(self) -> Request:
        outputs = ", ".join(f"{term.sql} AS o{i}" for i, term in enumerate(self.outputs))
        keys = [*map(self.mention, self.keys)]
        clauses = {
            "SELECT DISTINCT" if self.distinct else "SELECT": outputs,
            "FROM": "t",
            "WHERE": self.where and self.where.sql,
            "GROUP BY": self.sets.format(*keys) if self.sets else ", ".join(keys),
            "HAVING": self.having and self.having.sql,
            "ORDER BY": ", ".join(self.mention(term) + way for term, way in self.order),
            "LIMIT": self.limit,
            "OFFSET": self.offset,
        }
        sql = " ".join(f"{name} {text}" for name, text in clauses.items() if text not in (None, ""))
        return Request(sql, self.call_count, self.parameters, self.ranges)

    def is_valid(self) -> bool:
        """A query with no keys has its one group only if it calls an aggregate."""
        return not self.is_grouped or bool(self.keys or self.used_aggregates())

    def simpler(self) -> Iterator["Query"]:
        candidates = [replace(self, where=None), replace(self, having=None)]
        candidates.append(replace(self, order=[], limit=None, offset=None, distinct=False))
        if not self.distinct:
            candidates += [replace(self, outputs=[output]) for output in self.outputs]
        return (query for query in candidates if query != self and query.is_valid())


def varying(source: Expressions, *kinds: Kind) -> Term:
    """A constant would not do as a key: PostgreSQL takes it for an ordinal or refuses it."""
    term = source.draw(*kinds)
    return term if term.varies else varying(source, *kinds)


def draw_filter(source: Expressions) -> Term:
    """Most random tests pass few rows, so some are turned round."""
    test = replace(source, depth=max(source.depth, 1)).draw(Kind.BOOL)
    if not test.varies and source.chance(0.9):
        return draw_filter(source)
    return compose(Kind.BOOL, source.pick("{}", "{}", "NOT {}", "{} IS NOT TRUE"), test)


def draw_where(rows: Expressions) -> Term | None:
    """Some start by comparing a column with constants, which lets a scan skip chunks."""
    tests = []
    if rows.chance(0.3):
        plain = replace(rows, depth=0)
        column = rows.random.choice(rows.leaves)
        for operator in rows.random.choice([["<"], ["<="], ["="], [">"], [">="], [">=", "<"]]):
            tests.append(
                compose(Kind.BOOL, f"{{}} {operator} {{}}", column, plain.comparable(column))
            )
    if rows.chance(0.35):
        tests.append(draw_filter(rows))
    if len(tests) < 2:
        return tests[0] if tests else None
    return replace(
        compose(Kind.BOOL, " AND ".join(["{}"] * len(tests)), *tests), may_skip_errors=True
    )


def draw_exact_aggregate(rows: Expressions, condition: Term) -> Aggregate:
    name = rows.pick(*ONE_ARGUMENT, *TWO_ARGUMENTS, *["sum", "avg"] * 5)
    kinds = [kind for kind in NUMBERS if name != "sum" or kind not in EXACT]
    args = [varying(rows, *kinds) for _ in range(1 if name in ONE_ARGUMENT else 2)]
    is_numeric = len(args) == 1 and args[0].kind in DECIMALS
    cast = "" if is_numeric or all(arg.kind in EXACT for arg in args) else "::float8"
    slots = [f"{{{i + 1}}}" for i in range(len(args))]
    row = ", ".join(f"({slot}){cast}" for slot in slots)
    distinct = "DISTINCT " if name in ("sum", "avg") and rows.chance(0.3) else ""
    call = compose(
        Kind.FLOAT8,
        f"{name}({distinct}{', '.join(slots)}){{0}}",
        condition,
        *args,
        reference=f"array_agg({distinct}ROW({row})){{0}}",
    )
    # gpuagg may skip one argument where the other is NULL.
    call = replace(call, may_skip_errors=call.may_skip_errors or len(args) == 2)
    return Aggregate(call, name, takes_floats=bool(cast), is_output_only=is_numeric)


def draw_percentile_array(rows: Expressions, order: str, condition: Term) -> Aggregate:
    listed = ", ".join(
        rows.random.choices(["0", "0.25", "0.5", "0.95", "1", "NULL"], k=rows.random.randint(0, 4))
    )
    forms = [f"ARRAY[{listed}]::float8[]", f"'{{{{{listed}}}}}'::float8[]", "ARRAY[0.9, 0.1]"]
    fractions = rows.pick(*forms)
    if rows.chance(0.2):
        text = Column("", Kind.TEXT, [f"{{{listed}}}"] * rows.call_count)
        fractions = rows.parameter(text).sql + "::float8[]"
    if rows.chance(0.5):
        # Adding zero turns -0, which would show in the text, into 0.
        name, kind = "percentile_cont", Kind.FLOAT8
        arg = compose(kind, "{}", varying(rows, *NUMBERS), reference="({})::float8 + 0")
    else:
        name, arg = "percentile_disc", varying(rows, *INTEGERS, *TIMES, Kind.TEXT, Kind.BOOL)
        kind = arg.kind
    template = f"{name}({fractions}) {order}{{}}"
    if rows.chance(0.5):
        whole = compose(Kind.TEXT, template, arg, condition, reference=f"({template})::text")
        return Aggregate(whole, is_output_only=True)
    element = compose(kind, f"({template})[{rows.random.randint(0, 3)}]", arg, condition)
    # An element that is not there is NULL, whatever the rows.
    return Aggregate(replace(element, may_skip_errors=True))


def draw_aggregate(rows: Expressions) -> Aggregate:
    condition = verbatim(Kind.BOOL, "")
    if rows.chance(0.25):
        condition = compose(Kind.BOOL, " FILTER (WHERE {})", draw_filter(rows))
    if rows.chance(0.4):
        return draw_exact_aggregate(rows, condition)

    def call(template: str, arg: Term, kind: Kind | None = None, whole: int = 0) -> Aggregate:
        reference = template.replace(
            "median({})", "percentile_cont(0.5) WITHIN GROUP (ORDER BY {})"
        )
        if arg.kind in NUMERICS:
            reference = re.sub(r"^(min|max)\(", r"\1_with_most_places(", reference)
        term = compose(
            kind or arg.kind, template + "{}", arg, condition, reference=reference + "{}"
        )
        samples = () if kind else arg.samples
        return Aggregate(within_limits(replace(term, whole=whole or term.whole, samples=samples)))

    def of_one_value(template: str, arg: Term, whole: int = 0) -> Aggregate:
        """Which of 1.5 and 1.50 stands for both is left open, and rounding hides it."""
        if arg.kind not in NUMERICS:
            return call(template, arg)
        rounded = call(f"round({template}", arg, Kind.NUMERIC, whole)
        term = compose(Kind.NUMERIC, "{}, 18)", rounded.call).limited_by(NUMERIC_LIMITS)
        return Aggregate(replace(term, scale=18))

    sortable = [*NUMBERS, *TIMES, Kind.TEXT]
    fraction = rows.pick("0", "0.25", "0.5", "0.9", "0.333", "1")
    order = f"WITHIN GROUP (ORDER BY {{}}{rows.pick('', '', ' DESC')})"
    within = f"({fraction}) {order}"
    match rows.random.randrange(21):
        case 0 if rows.chance(0.2):
            pair = joined([varying(rows, *NUMBERS), varying(rows, *NUMBERS)])
            return call("regr_count({})", pair, Kind.INT8, SUM_DIGITS)
        case 0:
            return call("count({})", verbatim(Kind.INT8, "*"), Kind.INT8, SUM_DIGITS)
        case 1 | 2:
            template = rows.pick("count({})", "count(DISTINCT {})", "count(DISTINCT {})")
            return call(template, varying(rows, *DRAWN), Kind.INT8, SUM_DIGITS)
        case 3 | 4 | 5:
            arg = rows.draw(*EXACT)
            kind = Kind.INT8 if arg.kind in (Kind.INT2, Kind.INT4) else Kind.NUMERIC
            return call("sum({})", arg, kind, arg.whole + SUM_DIGITS)
        case 6 | 7 | 8:
            return call(rows.pick("min({})", "max({})"), rows.draw(*sortable))
        case 9 if rows.chance(0.5):
            return call(rows.pick("bool_and({})", "bool_or({})"), rows.draw(Kind.BOOL))
        case 9:
            arg = rows.draw(*INTEGERS)
            template = rows.pick("bit_and({})", "bit_or({})", "bit_xor({})")
            return call(template, arg, whole=arg.whole + 1)
        case 10:
            return of_one_value("percentile_disc" + within, varying(rows, *sortable, Kind.BOOL))
        case 11 | 12 | 13:
            name = rows.pick(*ONE_ARGUMENT, *["sum", "avg"] * 3)
            arg = rows.draw(Kind.QUOTIENT) if name == "sum" else rows.draw(*DECIMALS)
            powers = 1 if name in ("sum", "avg") else 2
            # The rows' quotients have their digits in different places.
            spread = 2 * arg.whole + arg.scale if arg.kind == Kind.QUOTIENT else 0
            arg = replace(arg, scale=powers * max(arg.scale + spread, 20))
            return call(name + "({})", arg, Kind.QUOTIENT, powers * arg.whole + SUM_DIGITS)
        case 14 | 15:
            return of_one_value(f"mode() {order}", varying(rows, *sortable, Kind.BOOL))
        case 16 if rows.chance(0.5):
            arg = varying(rows, *NUMERICS)
            return of_one_value("sum(DISTINCT {})", arg, arg.whole + SUM_DIGITS)
        case 16:
            arg = varying(rows, *INTEGERS)
            if rows.chance(0.4):
                return call("avg(DISTINCT {})", replace(arg, scale=20), Kind.QUOTIENT, arg.whole)
            kind = Kind.NUMERIC if arg.kind == Kind.INT8 else Kind.INT8
            return call("sum(DISTINCT {})", arg, kind, arg.whole + SUM_DIGITS)
        case 17:
            fields = joined([varying(rows, *DRAWN) for _ in range(rows.random.randint(1, 3))])
            return call("count(DISTINCT ROW({}))", fields, Kind.INT8, SUM_DIGITS)
        case 18 | 19:
            return draw_percentile_array(rows, order, condition)
        case _:
            template = rows.pick("percentile_cont" + within, "median({})")
            return call(template, varying(rows, *NUMBERS), Kind.FLOAT8)


def as_output(source: Expressions, term: Term) -> Term:
    """A result holds a numeric with no fixed scale as a float8, and its text shows every digit."""
    if term.kind != Kind.QUOTIENT:
        return term
    if source.chance(0.6):
        return source.written(term)
    is_bare = source.is_per_row and source.chance(0.7)
    return compose(Kind.FLOAT8, "{}" if is_bare else "({})::float8", term, reference="({})::float8")


def draw_grouping(rows: Expressions, has_sets: bool = False) -> tuple[Query, Expressions]:
    random = rows.random
    key_count = random.choice([0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 8])
    plain = replace(rows, depth=0)
    if has_sets:
        keys = draw_set_keys(rows)
    else:
        keys = [varying(random.choice([rows, plain]), *DRAWN) for _ in range(key_count)]
    aggregates = [draw_aggregate(rows) for _ in range(random.randint(0 if keys else 1, 4))]
    sets = None
    if has_sets:
        sets = draw_sets(random, len(keys))
        some = random.choices(range(len(keys)), k=random.randint(1, 3))
        aggregates += [Aggregate(grouping_call(keys, p)) for p in (some, [*range(len(keys))])]
    leaves = [replace(key, reference=f"k{i}") for i, key in enumerate(keys)]
    leaves += [replace(a.call, reference=f"a{i}", varies=True) for i, a in enumerate(aggregates)]
    bare = [
        leaf for leaf, a in zip(leaves[len(keys) :], aggregates, strict=True) if a.is_output_only
    ]
    leaves = [leaf for leaf in leaves if leaf not in bare]
    if not leaves:
        leaves = [replace(COUNT, reference=f"a{len(aggregates)}", varies=True)]
        aggregates.append(Aggregate(COUNT))
    groups = replace(rows, leaves=leaves, is_per_row=False, allows_text=True, depth=2)
    outputs = [leaf for leaf in leaves if rows.chance(0.85)] or leaves
    outputs = outputs + [
        groups.draw(random.choice(leaves).kind) for _ in range(random.choice([0, 0, 1, 2]))
    ]
    outputs = [as_output(groups, term) for term in outputs] + bare
    having = draw_filter(groups) if rows.chance(0.15) else None
    return Query(outputs, True, keys, aggregates, having=having, sets=sets), groups


def is_rounded(query: Query, output: Term) -> bool:
    if any(output.reference == f"a{i}" for i, a in enumerate(query.aggregates) if a.is_output_only):
        return True
    return output.reference.endswith("::float8") and not output.sql.endswith("::float8")


def draw_any_query(random: Random, table: Table, columns: list[Term]) -> Query:
    call_count = random.choice([1, 1, 1, 1, 1, 3])
    parameters: list[Column] = []
    depth = random.choice([0, 1, 1, 2, 2, 3])
    rows = Expressions(random, columns, parameters, call_count, is_per_row=True, depth=depth)
    if rows.chance(0.75):
        query, final = draw_grouping(rows, has_sets=rows.chance(0.2))
    else:
        outputs = [as_output(rows, varying(rows, *DRAWN)) for _ in range(random.randint(1, 4))]
        query, final = Query(outputs, False, [], []), rows

    # Sorting and DISTINCT see the numeric of which such an output is the nearest float8.
    rounded = [term for term in query.outputs if is_rounded(query, term)]
    distinct = rows.chance(0.1) and not rounded
    limit = random.choice([0, 1, 2, 3, 5, 10, 50, 1000]) if rows.chance(0.25) else None
    offset = random.choice([0, 1, 5]) if rows.chance(0.08) else None
    sort_keys = [output for output in query.outputs if output.varies and output not in rounded]
    random.shuffle(sort_keys)
    if not distinct:
        sort_keys = sort_keys[: random.choice([0, 0, 1, 1, 2])]
        if rows.chance(0.2):
            sort_keys.insert(0, varying(final, *DRAWN))
        if query.sets and (sort_keys or limit is not None or offset is not None):
            # Groups of different sets can have equal keys, which would leave their order open.
            last = len(query.aggregates) - 1
            sort_keys.append(replace(query.aggregates[last].call, reference=f"a{last}"))
    starts = [random.randint(0, table.row_count // 2) for _ in range(call_count)]
    ranges = [(start, random.randint(0, table.row_count - start)) for start in starts]
    return replace(
        query,
        where=draw_where(rows),
        distinct=distinct,
        order=[(term, random.choice(DIRECTIONS)) for term in sort_keys],
        limit=limit,
        offset=offset,
        naming=rows.pick("expression", "alias", "ordinal"),
        call_count=call_count,
        parameters=parameters,
        ranges=ranges if rows.chance(0.1 if call_count == 1 else 0.7) else [],
    )


def draw_queries(random: Random, table: Table) -> Iterator[Query]:
    columns = [replace(standing_for(column, column.name), varies=True) for column in table.columns]
    while True:
        query = draw_any_query(random, table, columns)
        if query.is_valid():
            yield query
