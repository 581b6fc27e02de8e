"""Expected answers, from PostgreSQL and from exact arithmetic.

A grouped query runs in three stages. PostgreSQL filters and groups, and hands over the arguments
of each aggregate that gpuagg computes exactly. rationals.py computes those. PostgreSQL then takes
the groups back for the outputs, HAVING, DISTINCT and ORDER BY.
"""

import math
import re
from fractions import Fraction

import psycopg2
import psycopg2.extensions

import rationals
from model import NUMERICS, Case, Column, Kind, Outcome, Row, Table, canonical
from queries import Aggregate, Query
from tables import to_float4
from terms import quoted

KINDS_BY_OID = {
    16: Kind.BOOL,
    20: Kind.INT8,
    21: Kind.INT2,
    23: Kind.INT4,
    25: Kind.TEXT,
    700: Kind.FLOAT4,
    701: Kind.FLOAT8,
    1082: Kind.DATE,
    1114: Kind.TIMESTAMP,
    1184: Kind.TIMESTAMPTZ,
    1700: Kind.NUMERIC,
}
RECORD_ARRAY_OID = 2287

DIFFERENCES = """
CREATE FUNCTION round_float(x float8, places int4) RETURNS float8 IMMUTABLE STRICT
  RETURN CASE WHEN abs(x) >= 10::float8 ^ (14 - places) THEN x
              ELSE round(x::numeric, places)::float8 END;

-- SQL leaves it open which of 1.5 and 1.50 stands for both. gpuagg takes the longer.
CREATE FUNCTION lesser(a numeric, b numeric) RETURNS numeric IMMUTABLE STRICT
  RETURN CASE WHEN (a, scale(b)) < (b, scale(a)) THEN a ELSE b END;
CREATE FUNCTION greater(a numeric, b numeric) RETURNS numeric IMMUTABLE STRICT
  RETURN CASE WHEN (a, scale(a)) > (b, scale(b)) THEN a ELSE b END;
CREATE AGGREGATE min_with_most_places(numeric) (SFUNC = lesser, STYPE = numeric);
CREATE AGGREGATE max_with_most_places(numeric) (SFUNC = greater, STYPE = numeric);
"""


def literal(text: str | None) -> str:
    return "NULL" if text is None else quoted(text)


def parameter_literal(parameter: Column, call: int) -> str:
    text = literal(parameter.texts()[call])
    if parameter.kind == Kind.TEXT and parameter.values[call] is not None:
        return text
    # Given a constant that is or leads to NULL, PostgreSQL would drop the operands beside it
    # unevaluated.
    return f"(SELECT {text}::{parameter.sql_type})"


def unnest(names: list[str], types: list[str], columns: list[Row]) -> str:
    arrays = (
        f"ARRAY[{', '.join(map(literal, column))}]::{sql_type}[]"
        for sql_type, column in zip(types, columns, strict=True)
    )
    return f"unnest({', '.join(arrays)}) AS t({', '.join(names)})"


def finish_aggregate(aggregate: Aggregate, collected: str | None) -> str | None:
    """`collected` is an array of records, such as {"(1,2)","(,3)"}."""

    def number(text: str) -> rationals.Number:
        value = float(text)
        return (
            Fraction(value if aggregate.takes_floats else text) if math.isfinite(value) else value
        )

    if aggregate.exact_function is None:
        return collected
    records = [record.split(",") for record in re.findall(r"\((.*?)\)", collected or "")]
    rows = [[number(text) for text in record] for record in records if all(record)]
    result = rationals.aggregate(aggregate.exact_function, rows)
    return None if result is None else repr(result)


def select_sets(source: str, query: Query, aggregates: list[str]) -> str:
    """Selects the keys and these aggregates, for each of the query's grouping sets."""
    names = {f"g{i}": key for i, key in enumerate(query.keys)}
    keys = ", ".join(f"{key.reference} AS {name}" for name, key in names.items())
    shown = [
        f"CASE WHEN grouping({name}) = 0 THEN max_with_most_places({name}) END"
        if key.kind in NUMERICS
        else name
        for name, key in names.items()
    ]
    rows = f"(SELECT *, {keys} FROM {source} OFFSET 0) AS t"
    sets = (query.sets or "").format(*names)
    return f"SELECT {', '.join(shown + aggregates)} FROM {rows} GROUP BY {sets}"


def canonical_cell(text: str | None, kind: Kind) -> str | None:
    if text is not None and kind == Kind.FLOAT4:
        text = repr(to_float4(float(text)))
    return None if text is None else canonical(text, kind)


class Oracle:
    def __init__(self, connection: psycopg2.extensions.connection) -> None:
        oids = (*KINDS_BY_OID, RECORD_ARRAY_OID)
        as_text = psycopg2.extensions.new_type(oids, "AS_TEXT", lambda text, _: text)
        psycopg2.extensions.register_type(as_text, connection)
        self._cursor = connection.cursor()
        self._cursor.execute(DIFFERENCES)
        self._loaded: Table | None = None

    def case(self, table: Table, query: Query) -> Case:
        self.load(table)
        terms = query.terms()
        return Case(
            query.request(),
            [self._outcome(table, query, call) for call in range(query.call_count)],
            is_ordered=bool(query.order) or query.is_cut,
            limits=sorted({limit for term in terms for limit in term.limits}),
            may_skip_errors=query.is_cut
            or query.having is not None
            or any(term.may_skip_errors for term in terms),
        )

    def load(self, table: Table) -> None:
        if table is self._loaded:
            return
        rows = unnest(
            ["row_index", *(column.name for column in table.columns)],
            ["int4", *(column.sql_type for column in table.columns)],
            [[str(row) for row in range(table.row_count)], *(c.texts() for c in table.columns)],
        )
        self._cursor.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT * FROM {rows}")
        self._loaded = table

    def _select(self, sql: str, query: Query, call: int) -> tuple[list[Kind], list[Row]]:
        def value(match: re.Match[str]) -> str:
            return parameter_literal(query.parameters[int(match[1]) - 1], call)

        self._cursor.execute(re.sub(r"\$(\d+)", value, sql))
        oids = [column.type_code for column in self._cursor.description or ()]
        kinds = [Kind.FLOAT8 if oid == RECORD_ARRAY_OID else KINDS_BY_OID[oid] for oid in oids]
        return kinds, [list(row) for row in self._cursor.fetchall()]

    def _groups(self, source: str, query: Query, call: int) -> str:
        aggregates = query.used_aggregates()
        key_count = len(query.keys)
        terms = [*query.keys, *(aggregate.call for aggregate in aggregates.values())]
        # Numeric keys come twice: as they are shown, and at the end as they are grouped.
        shown = [
            f"max_with_most_places({term.reference})"
            if i < key_count and term.kind in NUMERICS
            else term.reference
            for i, term in enumerate(terms)
        ]
        numerics = [key.reference for key in query.keys if key.kind in NUMERICS]
        places = [i for i, key in enumerate(query.keys, 1) if key.kind not in NUMERICS]
        places += range(len(terms) + 1, len(terms) + len(numerics) + 1)
        sql = f"SELECT {', '.join(shown + numerics)} FROM {source}"
        if query.keys:
            sql += " GROUP BY " + ", ".join(map(str, places))
        if query.sets:
            sql = select_sets(source, query, shown[key_count:])
        kinds, rows = self._select(sql, query, call)
        kinds = kinds[: len(terms)]
        columns = [[row[i] for row in rows] for i in range(len(terms))]
        for i, aggregate in enumerate(aggregates.values(), key_count):
            columns[i] = [finish_aggregate(aggregate, cell) for cell in columns[i]]
        return unnest([*(f"k{i}" for i in range(key_count)), *aggregates], [*kinds], columns)

    def _rows(self, table: Table, query: Query, call: int) -> Outcome:
        start, count = query.ranges[call] if query.ranges else (0, table.row_count)
        # OFFSET keeps the query's filter from running on rows outside the range.
        source = f"(SELECT * FROM t ORDER BY row_index OFFSET {start} LIMIT {count}) AS t"
        if query.where:
            source += f" WHERE {query.where.reference}"
        ties = ["row_index"]
        if query.is_grouped:
            source = self._groups(source, query, call)
            ties = [f"k{i}" for i in range(len(query.keys))]
        if query.having:
            source += f" WHERE {query.having.reference}"
        order = [term.reference + direction for term, direction in query.order]
        order += [] if query.distinct else ties
        sql = "SELECT DISTINCT " if query.distinct else "SELECT "
        sql += ", ".join(f"{term.reference} AS o{i}" for i, term in enumerate(query.outputs))
        sql += f" FROM {source}" + (f" ORDER BY {', '.join(order)}" if order else "")
        kinds, rows = self._select(sql, query, call)
        # Cutting here, not in SQL, shows the errors of the rows that are cut.
        rows = rows[query.offset :][: query.limit]
        return Outcome([*kinds], [list(map(canonical_cell, row, kinds)) for row in rows])

    def _outcome(self, table: Table, query: Query, call: int) -> Outcome:
        try:
            return self._rows(table, query, call)
        except OverflowError:
            return Outcome(error="value out of range: overflow", sql_state="22003")
        except (psycopg2.DataError, psycopg2.NotSupportedError) as error:
            return Outcome(error=error.diag.message_primary, sql_state=error.pgcode)
