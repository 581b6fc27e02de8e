"""Seeded aggregate queries whose calls differ in the bounds of their filters."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from expressions import Expressions
from model import EXACT, STORED, Column, Kind, Outcome, Request, Table, Value
from oracle import literal
from queries import COUNT, Aggregate, Query, draw_filter, draw_grouping, varying
from tables import draw_column
from terms import Term, compose, quoted, standing_for, verbatim

CALL_COUNTS = [4, 6, 8, 8, 9, 12, 12, 16, 16, 33, 64]
# A call's bounds are placed around the value in one row, so that few calls are left without rows.
BOUNDS = [
    *["{x} = {same}"] * 4,
    *["{x} < {high}", "{x} <= {high}", "{x} > {low}", "{x} >= {low}", "{high} >= {x}"],
    *["{x} BETWEEN {low} AND {high}", "{x} >= {low} AND {x} < {high}"],
    "{x} <= {high} AND {x} <= {high}",
]
# The host looks up a text in a list of more than 64.
LIST_LENGTHS = [2, 2, 3, 5, 12, 64, 65, 150]
# With these a scan no longer reads the text column `a` by its own codes.
TEXT_USES = {
    "min({a})": Kind.TEXT,
    "max({a})": Kind.TEXT,
    "max(COALESCE({a}, {b}))": Kind.TEXT,
    "min(CASE WHEN bool_0 THEN {a} ELSE 'b' END)": Kind.TEXT,
    "count(*) FILTER (WHERE {a} = {b})": Kind.INT8,
    "count(*) FILTER (WHERE {a} < {b})": Kind.INT8,
    "count(*) FILTER (WHERE {a} >= 'a')": Kind.INT8,
    "count(NULLIF({a}, {b}))": Kind.INT8,
}
PLACE = verbatim(Kind.INT4, "place")

# Gives the reference's answer to a query of one call.
Answerer = Callable[[Query], Outcome]


@dataclass(frozen=True)
class BoundedQuery:
    """The query's parameters from `first_bound` on are its bounds."""

    query: Query
    first_bound: int = 0
    # Of the parameters, from 0, those whose literals need no quotes.
    numbers: frozenset[int] = frozenset()

    def as_text(self, call: int) -> Request:
        """One call, with literals for its bounds."""
        request = self.query.request().with_calls([call])

        def write(match: re.Match[str]) -> str:
            index = int(match[1]) - 1
            if index < self.first_bound:
                return match[0]
            (text,) = request.parameters[index].texts()
            is_number = index in self.numbers and re.search(r"\d", text or "")
            return str(text) if is_number else literal(text)

        sql = re.sub(r"\$(\d+)", write, request.sql)
        return Request(sql, 1, request.parameters[: self.first_bound])


def with_aggregate(query: Query, call: Term) -> Query:
    output = replace(call, reference=f"a{len(query.aggregates)}")
    return replace(
        query, outputs=[*query.outputs, output], aggregates=[*query.aggregates, Aggregate(call)]
    )


class BoundedQueries:
    def __init__(self, random: Random, table: Table, answer: Answerer) -> None:
        """The table is numbered as by padding.py. Each query has a test that drops the padding."""
        self._random = random
        self._table = table
        self._answer = answer
        self._columns = [column for column in table.columns if column.name != PLACE.sql]
        self._leaves = [replace(standing_for(c, c.name), varies=True) for c in self._columns]

    def draw(self) -> BoundedQuery:
        random = self._random
        # Some queries' calls are of two sorts, which differ in more than their bounds.
        sorts = random.choice([1, 1, 1, 2])
        depth = random.choice([0, 1, 1, 2])
        rows = Expressions(random, self._leaves, [], sorts, is_per_row=True, depth=depth)
        query = with_aggregate(draw_grouping(rows)[0], COUNT)
        tests = []
        if rows.chance(0.3):
            tests.append(replace(draw_filter(rows), may_skip_errors=True))
        if rows.chance(0.4):
            tests.append(self._membership(random.choice(self._columns)))
        if rows.chance(0.2):
            condition = self._membership(random.choice(self._columns))
            query = with_aggregate(
                query, compose(Kind.INT8, "count(*) FILTER (WHERE {})", condition)
            )
        values = [self._bounded_value(rows) for _ in range(random.choice([1, 1, 2, 2, 3]))]
        if rows.chance(0.25):
            a, b = random.sample([c for c in self._columns if c.kind == Kind.TEXT], 2)
            use, kind = random.choice([*TEXT_USES.items()])
            query = with_aggregate(query, verbatim(kind, use.format(a=a.name, b=b.name)))
            if rows.chance(0.4):
                values[0] = verbatim(Kind.TEXT, a.name)
            else:
                tests.append(self._code_test(a))
        if PLACE not in values:
            tests.append(verbatim(Kind.BOOL, rows.pick("place >= 0", "place IS NOT NULL")))
        return self._with_bounds(replace(query, parameters=rows.parameters), sorts, tests, values)

    def _membership(self, column: Column) -> Term:
        random = self._random
        texts = [*dict.fromkeys(text for text in column.texts() if text is not None)]
        count = random.choice(LIST_LENGTHS)
        members: list[str | None] = [*random.sample(texts, min(count, (len(texts) + 1) // 2))]
        absent = count - len(members)
        if column.kind == Kind.TEXT:
            members += [f"a{number}" for number in range(absent)]
        else:
            members += draw_column(random, "", column.kind, absent, 0).texts()
        form = random.choice(["IN ({})", "IN ({})", "IN ({}, NULL)", "NOT IN ({})"])
        return verbatim(Kind.BOOL, f"{column.name} {form.format(', '.join(map(literal, members)))}")

    def _code_test(self, column: Column) -> Term:
        if self._random.random() < 0.4:
            return self._membership(column)
        form = self._random.choice(
            ["{0} = {1}", "{0} <> {1}", "{0} IS NOT NULL", "({0} IS NULL OR {1} = {0})"]
        )
        text = self._random.choice(column.texts()) or ""
        return verbatim(Kind.BOOL, form.format(column.name, quoted(text)))

    def _bounded_value(self, rows: Expressions) -> Term:
        if rows.chance(0.1):
            return PLACE
        if rows.chance(0.6):
            return self._random.choice(self._leaves)
        value = varying(replace(rows, depth=self._random.choice([1, 1, 2])), *STORED)
        return replace(value, may_skip_errors=True)

    def _ranked(self, value: Term, parameters: list[Column]) -> tuple[list[Value], dict[int, int]]:
        """Gives the value's texts in ascending order, and where each row's is among them."""
        query = Query([value, PLACE], False, [], [], order=[(value, "")], parameters=parameters)
        rows = [row for row in self._answer(query).rows if row[0] is not None]
        # A value that fails in some row gives none.
        texts = [text for text, _ in rows] or self._others(value.kind)
        return [*texts], {int(str(place)): rank for rank, (_, place) in enumerate(rows)}

    def _others(self, kind: Kind) -> list[str | None]:
        return draw_column(self._random, "", kind, 5, 0).texts()

    def _bounds(self, side: str, texts: list[Value], ranks: list[int], kind: Kind) -> Column:
        """They are sent as text, so that they take the value's type."""
        random = self._random
        odd = [None, None, *self._others(kind)]

        def bound(rank: int) -> Value:
            choices = {"same": [texts[rank]], "low": texts[: rank + 1], "high": texts[rank:]}[side]
            return random.choice(odd if random.random() < 0.08 else choices)

        return Column("", Kind.TEXT, [*map(bound, ranks)])

    def _with_bounds(
        self, query: Query, sorts: int, tests: list[Term], values: list[Term]
    ) -> BoundedQuery:
        random = self._random
        # An index takes two calls, and two more for each of its levels.
        call_count = max(random.choice(CALL_COUNTS), 2 + 2 * len(values))
        sort_of_call = random.choices(range(sorts), k=call_count)
        parameters = query.request().with_calls(sort_of_call).parameters
        anchors = random.choices(range(self._table.row_count), k=call_count)
        numbers: set[int] = set()
        for value in values:
            texts, rank_of_row = self._ranked(value, query.parameters)
            ranks = [rank_of_row.get(row, random.randrange(len(texts))) for row in anchors]
            sql = reference = random.choice(BOUNDS).replace("{x}", "{0}")
            for side in re.findall(r"{([a-z]+)}", sql):
                if value.kind in EXACT:
                    numbers.add(len(parameters))
                parameters.append(self._bounds(side, texts, ranks, value.kind))
                sql = sql.replace(f"{{{side}}}", f"${len(parameters)}", 1)
                reference = reference.replace(f"{{{side}}}", f"${len(parameters)}::{value.kind}", 1)
            tests = [*tests, compose(Kind.BOOL, sql, value, reference=reference)]
        random.shuffle(tests)
        where = compose(Kind.BOOL, " AND ".join(["{}"] * len(tests)), *tests)
        bounded = replace(query, where=where, call_count=call_count, parameters=parameters)
        return BoundedQuery(bounded, len(query.parameters), frozenset(numbers))
