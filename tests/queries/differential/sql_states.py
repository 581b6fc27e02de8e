#!/usr/bin/python3
"""Checks that bad queries fail with the same SQLSTATE in gpuagg and in PostgreSQL."""

import sys

import psycopg2
import psycopg2.extensions

from model import Column, Kind, Request, Table
from options import make_parser, server_for
from postgres import start_postgres

TABLE = Table(
    2,
    [
        Column("i", Kind.INT4, [0, 2**31 - 1]),
        Column("big", Kind.INT8, [2**62, 2**62]),
        Column("f", Kind.FLOAT8, [1e308, 1e308]),
        Column("b", Kind.BOOL, [1, 0]),
        Column("d", Kind.DATE, [0, 1]),
        Column("s", Kind.TEXT, ["a", "b"]),
    ],
)
CREATE_TABLE = """
CREATE TABLE t(i int4, big int8, f float8, b bool, d date, s text);
INSERT INTO t VALUES (0, 2 ^ 62, 1e308, true, '1970-01-01', 'a'),
                     (2147483647, 2 ^ 62, 1e308, false, '1970-01-02', 'b')
"""

# A text that does not start with SELECT or EXPLAIN is an output of `SELECT ... FROM t`.
BAD_QUERIES = {
    "0A000": ["extract(hour FROM d)"],
    "22003": [
        "i + 1",
        "2147483647 + 1",
        "sum(f)",
        "sum(big)::int8",
        "i::numeric(3, 1)",
        "'99999'::int2",
        "percentile_cont(2) WITHIN GROUP (ORDER BY f)",
        "percentile_disc(ARRAY[0.5, 2]) WITHIN GROUP (ORDER BY f)",
    ],
    "22007": ["d + interval 'soon'", "date 'soon'"],
    "22008": [
        "d + interval '2147483647 days' * 2",
        "d + interval '2000000000 days'",
        "date '2023-02-30'",
        "d + i",
    ],
    "22011": ["substr(s, 1, -1)"],
    "22012": ["1 / i", "1 / 0", "1 / min(i)", "d + interval '1 day' / 0"],
    "22015": ["d + interval '99999999999 days'"],
    "2201B": ["s ~ '('", "s !~* '[b-a]'", "substring(s FROM 'a**')", "regexp_replace(s, '\\', '')"],
    "2201F": ["sqrt(-max(f))"],
    "2201W": ["SELECT i FROM t LIMIT -1"],
    "2201X": ["SELECT i FROM t OFFSET -1"],
    "22021": [r"E'\xff'"],
    "22023": [
        "i::numeric(0)",
        "i::numeric(1, 1, 1)",
        "s::varchar(0)",
        "i::float(99)",
        "date_trunc('soon', d)",
        "regexp_replace(s, 'a', 'b', 'z')",
    ],
    "22025": [r"E'\u12'", "s LIKE 'a' ESCAPE 'ab'"],
    "22P02": ["i = 'x'", "s::int4", "i = ANY('{1')", "i::numeric(1.5)", "i::numeric(x)"],
    "42601": [
        "1 +* FROM",
        "'a",
        r"U&'\12'",
        "i::int4(3)",
        "i::numeric(1 + 1)",
        "SELECT i FROM t ORDER BY 'a'",
        "EXPLAIN (fast) SELECT i FROM t",
        "EXPLAIN (ANALYZE 2) SELECT i FROM t",
    ],
    "42702": ["SELECT i AS a, s AS a FROM t ORDER BY a", "SELECT a FROM t AS x(a, a)"],
    "42703": ["z", "t.z"],
    "42725": ["sum(NULL)", "d + '1'", "-'1'", "'1' * '2'"],
    "42803": [
        "i, count(*)",
        "sum(sum(i))",
        "count(*) FILTER (WHERE bool_or(b))",
        "SELECT 1 FROM t WHERE sum(i) > 1",
        "SELECT sum(i) FROM t GROUP BY 1",
        "grouping(i)",
        "SELECT i FROM t GROUP BY ()",
        "SELECT grouping(s) FROM t GROUP BY ROLLUP (i)",
        "SELECT sum(grouping(i)) FROM t GROUP BY i",
        "SELECT i FROM t WHERE grouping(i) = 0 GROUP BY i",
        "SELECT i FROM t GROUP BY CUBE (i, grouping(i))",
    ],
    "42804": [
        "b AND i",
        "coalesce(i, s)",
        "SELECT 1 FROM t WHERE i",
        "SELECT 1 FROM t LIMIT true",
        "(percentile_cont(ARRAY[0.5]) WITHIN GROUP (ORDER BY f))[true]",
    ],
    "42809": [
        "count()",
        "abs(DISTINCT i)",
        "i = ANY(i)",
        "percentile_cont(0.5, f)",
        "mode(i)",
        "corr(f) WITHIN GROUP (ORDER BY f)",
    ],
    "42846": ["d::int4"],
    "42883": ["s = 1", "-s", "f % 2", "i LIKE 'a'", "i ~ 'a'", "sum(s)", "lower(i)"],
    "42P01": ["u.i", "SELECT t.i FROM t AS x"],
    "42P02": ["$0"],
    "42P08": ["CASE WHEN b THEN $1 ELSE ($1 + 1)::text END"],
    "42P10": [
        "SELECT i FROM t ORDER BY 2",
        "SELECT DISTINCT i FROM t ORDER BY s",
        "SELECT i FROM t LIMIT i",
        "SELECT 1 FROM t AS x(c1, c2, c3, c4, c5, c6, c7)",
    ],
    "42P18": ["i = $2", "i = ANY(ARRAY[])"],
    "54001": ["i" + " + 1" * 20_000, "SELECT 1 FROM t GROUP BY " + ", ".join(["ROLLUP (i)"] * 13)],
    "54011": [", ".join(["i"] * 5_000), f"SELECT 1 FROM t GROUP BY CUBE ({', '.join(['i'] * 13)})"],
    "54023": [f"SELECT grouping({', '.join(['i'] * 32)}) FROM t GROUP BY i"],
}
# These fail only once the parameter has its value.
NEGATIVE_PARAMETER = {"2201W": "SELECT i FROM t LIMIT $1", "2201X": "SELECT i FROM t OFFSET $1"}


def postgres_state(connection: psycopg2.extensions.connection, request: Request) -> str | None:
    sql = request.sql
    if "$" in sql:
        values = "".join(f"({parameter.values[0]})" for parameter in request.parameters)
        sql = f"DEALLOCATE ALL; PREPARE q AS {sql}; EXECUTE q{values}"
    try:
        connection.cursor().execute(sql)
    except psycopg2.Error as error:
        return str(error.pgcode)
    return None


def main() -> int:
    options = make_parser(__doc__).parse_args()
    cases = [
        (state, Request(sql if sql.startswith(("SELECT", "EXPLAIN")) else f"SELECT {sql} FROM t"))
        for state, queries in BAD_QUERIES.items()
        for sql in queries
    ]
    minus_one = [Column("", Kind.INT8, [-1])]
    cases += [(state, Request(sql, 1, minus_one)) for state, sql in NEGATIVE_PARAMETER.items()]
    faults = 0
    with start_postgres() as connection, server_for(options) as client:
        connection.cursor().execute(CREATE_TABLE)
        for state, request in cases:
            theirs = postgres_state(connection, request)
            ours = client.scan(TABLE, request)
            if theirs != state or ours.sql_state != state:
                faults += 1
                print(f"{request.sql[:100]}: expected {state}, PostgreSQL gave {theirs}, {ours}")
    print(f"{faults} faults in {len(cases)} queries")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
