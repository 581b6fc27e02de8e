"""A test case in which each test has a database and a gpuagg server of its own."""

import unittest
from typing import Any

import psycopg2

from cluster import Cluster, start_cluster

LOAD = "SELECT gpuagg_load('gpu', 't', 'SELECT i FROM generate_series(1, 100) AS i')"
QUERY = "SELECT * FROM gpuagg_query('gpu', 'SELECT sum(i) FROM t', 'SELECT 1 AS i') AS r(n int8)"
SUM = "SELECT sum(i) FROM t"


def value(cursor: Any, sql: str) -> Any:
    cursor.execute(sql)
    return cursor.fetchone()[0]


def plan(cursor: Any, sql: str) -> str:
    cursor.execute(f"EXPLAIN (ANALYZE, VERBOSE) {sql}")
    return "\n".join(row[0] for row in cursor.fetchall())


class DatabaseCase(unittest.TestCase):
    cluster: Cluster

    @classmethod
    def setUpClass(cls) -> None:
        cls.cluster = cls.enterClassContext(start_cluster())

    def start(self, *flags: str, address: str = "", database: str = "") -> Any:
        """Gives a session of a new database, with a foreign table on a new server."""
        self.server = self.cluster.serve("--small", *flags, address=address)
        self.addCleanup(self.server.kill)
        self.database = self._testMethodName[:60]
        self.cluster.connect().execute(f"CREATE DATABASE {self.database} {database}")
        cursor = self.cluster.connect(self.database)
        cursor.execute(f"""
            CREATE EXTENSION gpuagg_fdw;
            CREATE SERVER gpu FOREIGN DATA WRAPPER gpuagg_fdw
              OPTIONS (address '{self.server.address}');
            CREATE FOREIGN TABLE t (i int) SERVER gpu""")
        return cursor

    def fails(self, cursor: Any, sql: str, cause: str) -> str:
        with self.assertRaisesRegex(psycopg2.DatabaseError, cause) as caught:
            cursor.execute(sql)
        return str(caught.exception)

    def sqlstate(self, cursor: Any, sql: str) -> str:
        with self.assertRaises(psycopg2.DatabaseError) as caught:
            cursor.execute(sql)
        return str(caught.exception.pgcode)
