#!/usr/bin/python3
"""Runs the differential test's joins and subqueries on foreign tables and on the local ones.

Each star is queried with unique keys, and again, by the same cached plans, once keys repeat.
"""

import argparse
import collections
import itertools
import sys
from random import Random
from typing import Any

import psycopg2

from cluster import start_cluster
from join_queries import VARIANTS, Construct, JoinQuery, QueryBuilder
from join_tables import Resident, draw_star
from model import Kind
from oracle import literal, unnest

FACT_ROWS = [200, 900, 30]
WHOLE, PARTLY, FELL_BACK = "ran whole on the server", "ran partly there", "fell back"
MISMATCH = "MISMATCH"
TOO_MANY_ROWS = "a subquery has more than one row"


class Session:
    def __init__(self, cursor: Any, address: str) -> None:
        self.cursor = cursor
        cursor.execute(f"""
            CREATE EXTENSION gpuagg_fdw;
            CREATE SERVER gpu FOREIGN DATA WRAPPER gpuagg_fdw OPTIONS (address '{address}');
            SET plan_cache_mode = force_generic_plan""")

    def create(self, residents: list[Resident], analyzes: bool) -> None:
        self.cursor.execute("""
            DEALLOCATE ALL;
            DROP SCHEMA IF EXISTS plain, fast CASCADE;
            CREATE SCHEMA plain;
            CREATE SCHEMA fast""")
        for resident in residents:
            columns = resident.table.columns
            names, types = [c.name for c in columns], [c.sql_type for c in columns]
            self.cursor.execute(f"""
                CREATE TABLE plain.{resident.name} ({", ".join(map("{} {}".format, names, types))});
                INSERT INTO plain.{resident.name}
                  SELECT * FROM {unnest(names, types, [c.texts() for c in columns])};
                ANALYZE plain.{resident.name}""")
            self.load(resident.name)
        self.cursor.execute("IMPORT FOREIGN SCHEMA gpuagg FROM SERVER gpu INTO fast")
        for resident in residents if analyzes else []:
            self.cursor.execute(f"ANALYZE fast.{resident.name}")

    def load(self, name: str) -> None:
        self.cursor.execute(f"SELECT public.gpuagg_load('gpu', '{name}', 'TABLE plain.{name}')")

    def repeat_keys(self, name: str) -> None:
        self.cursor.execute(f"INSERT INTO plain.{name} SELECT * FROM plain.{name} LIMIT 2")
        self.load(name)

    def prepare(self, number: int, query: JoinQuery) -> None:
        types = ", ".join("unknown" if c.kind == Kind.TEXT else c.kind for c in query.literals)
        signature = f"({types})" if types and has_parameters(query) else ""
        sql = query.template if has_parameters(query) else query.text(0)
        for schema in ("plain", "fast"):
            self.cursor.execute(f"SET search_path = {schema}")
            self.cursor.execute(f"PREPARE {schema}{number}{signature} AS {sql}")

    def run(self, schema: str, statement: str, prefix: str = "") -> list[Any]:
        try:
            self.cursor.execute(f"SET search_path = {schema}; {prefix} EXECUTE {schema}{statement}")
        except psycopg2.DatabaseError as error:
            # The only error that a query is meant to have is a scalar subquery's.
            if error.pgcode != "21000":
                raise RuntimeError(self.cursor.query) from error
            return [(TOO_MANY_ROWS,)]
        # A copy's floats have no -0, which adding zero turns into 0.
        rows = self.cursor.fetchall()
        return [tuple(c + 0.0 if isinstance(c, float) else c for c in row) for row in rows]

    def judge(self, number: int, query: JoinQuery, variant: int, label: str) -> str:
        values = ", ".join(literal(column.texts()[variant]) for column in query.literals)
        statement = f"{number}({values})" if values and has_parameters(query) else str(number)
        # The text of a numeric shows its scale.
        local, foreign = ([*map(repr, self.run(schema, statement))] for schema in ("plain", "fast"))
        if not query.is_ordered:
            local, foreign = sorted(local), sorted(foreign)
        plan = [row[0] for row in self.run("fast", statement, "EXPLAIN (ANALYZE, VERBOSE)")]
        # Whether a subquery runs at all depends on the plan, if no row needs its value.
        if local != foreign and repr((TOO_MANY_ROWS,)) not in local + foreign:
            print(f"{MISMATCH}, with {label}:", query.template, values, sep="\n  ")
            pairs = itertools.zip_longest(local, foreign)
            rows = next(pair for pair in pairs if pair[0] != pair[1])
            print("", *plan, f"local: {rows[0]}", f"foreign: {rows[1]}", sep="\n  ", flush=True)
            return MISMATCH
        if any("Ran Locally" in line for line in plan):
            return FELL_BACK
        return WHOLE if plan[0].startswith("Foreign Scan") else PARTLY


def has_parameters(query: JoinQuery) -> bool:
    return Construct.PARAMETERS in query.constructs


def draw_queries(random: Random, residents: list[Resident], count: int) -> list[JoinQuery]:
    queries: list[JoinQuery] = []
    while len(queries) < count:
        query = QueryBuilder(random, residents).draw()
        # That takes a primary key, which a foreign table cannot have.
        if Construct.GROUP_BY_UNIQUE_KEY not in query.constructs:
            queries.append(query)
    return queries


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first star's; the next adds 1")
    parser.add_argument("--stars", type=int, default=len(FACT_ROWS))
    parser.add_argument("--queries", type=int, default=60, help="for each star")
    options = parser.parse_args()
    unique: collections.Counter[str] = collections.Counter()
    repeated: collections.Counter[str] = collections.Counter()
    with start_cluster("jit=off") as cluster:
        session = Session(cluster.connect(), cluster.serve("--small").address)
        for seed in range(options.seed, options.seed + options.stars):
            random = Random(seed)
            residents = draw_star(seed, FACT_ROWS[seed % len(FACT_ROWS)])
            queries = draw_queries(random, residents, options.queries)
            label = f"--seed {seed} --stars 1 --queries {options.queries}"
            session.create(residents, analyzes=seed % 2 == 0)
            for number, query in enumerate(queries):
                session.prepare(number, query)
                for variant in range(VARIANTS if has_parameters(query) else 1):
                    unique[session.judge(number, query, variant, label)] += 1
            for dimension in residents[1:]:
                session.repeat_keys(dimension.name)
            for number, query in enumerate(queries):
                # Its order may now have ties.
                if "LIMIT" not in query.template and not query.is_ordered:
                    repeated[session.judge(number, query, 0, f"{label}, once keys repeat")] += 1
    print("with unique keys:", dict(unique))
    print("with repeated keys:", dict(repeated))
    is_thorough = (
        unique[WHOLE] > 0.4 * unique.total()
        and unique[FELL_BACK] < 0.1 * unique.total()
        and repeated[FELL_BACK] > 0.2 * repeated.total()
    )
    return 0 if is_thorough and unique[MISMATCH] + repeated[MISMATCH] == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
