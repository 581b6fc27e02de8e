#!/usr/bin/python3
"""Whose a copy is: other databases, clones, standbys, and clients that are not PostgreSQL."""

import os
import signal
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from cluster import BUILD, ENVIRONMENT, start_cluster
from database_case import LOAD, SUM, DatabaseCase, value

LISTED = "SELECT coalesce(string_agg(table_name, ' '), '') FROM gpuagg_list('gpu')"
APPEND = "SELECT gpuagg_load('gpu', 't', 'SELECT 1 AS i', append => true)"
DROP = "SELECT gpuagg_drop('gpu', 't')"
SHARE = "ALTER SERVER gpu OPTIONS (ADD shared 'true')"


class OwnersTest(DatabaseCase):
    def gpuagg(self, *words: str, text: str = "") -> str:
        command = [str(BUILD / "bin/gpuagg"), *words, f"--server={self.server.address}"]
        done = subprocess.run(
            command, input=text, text=True, capture_output=True, env=ENVIRONMENT, check=False
        )
        return done.stdout + done.stderr

    def restore(self, database: str) -> Any:
        """Gives a session of a database that is restored from a dump of the test's."""
        self.cluster.connect().execute(f"CREATE DATABASE {database}")
        dump = self.cluster.run("pg_dump", self.database)
        self.cluster.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", database, text=dump)
        return self.cluster.connect(database)

    def assert_is_apart(self, other: Any) -> None:
        self.assertEqual(value(other, LISTED), "")
        self.fails(other, SUM, "only to the database that loaded it")
        self.fails(other, APPEND, "has no table")
        self.fails(other, DROP, "does not exist")
        other.execute(LOAD.replace("100", "10"))
        self.assertEqual(value(other, SUM), 55)
        self.assertEqual(value(self.cluster.connect(self.database), SUM), 5050)

    def test_a_clone_and_a_restored_dump_have_their_own(self) -> None:
        cursor = self.start()
        cursor.execute(LOAD)
        cursor.connection.close()
        self.cluster.connect().execute(f"CREATE DATABASE clone TEMPLATE {self.database}")
        self.assert_is_apart(self.cluster.connect("clone"))
        self.assert_is_apart(self.restore("restored"))

    def test_another_cluster_has_its_own_even_with_the_same_oid(self) -> None:
        cursor = self.start()
        cursor.execute(LOAD)
        oid = value(cursor, "SELECT oid FROM pg_database WHERE datname = current_database()")
        dump = self.cluster.run("pg_dump", self.database)
        with start_cluster() as other:
            other.connect().execute(f"CREATE DATABASE {self.database} OID {oid}")
            other.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", self.database, text=dump)
            self.assert_is_apart(other.connect(self.database))

    def wait_for_replay(self, primary: Any, standby: Any) -> None:
        end = value(primary, "SELECT pg_current_wal_flush_lsn()")
        deadline = time.monotonic() + 60
        while value(standby, f"SELECT pg_last_wal_replay_lsn() < '{end}'"):
            self.assertLess(time.monotonic(), deadline, "the standby has not caught up")
            time.sleep(0.02)

    def test_a_standby_reads_its_primarys(self) -> None:
        primary = self.start()
        with start_cluster(primary=self.cluster) as standby:
            cursor = standby.connect(self.database)
            self.fails(cursor, SUM, "load it again")
            primary.execute(f"BEGIN; {LOAD}; ROLLBACK")
            self.wait_for_replay(primary, cursor)
            self.assertEqual(value(cursor, SUM), 5050)
            primary.execute(APPEND)
            self.assertEqual(value(cursor, SUM), 5051)
            for sql in LOAD, APPEND, DROP:
                self.fails(cursor, sql, "in a read-only transaction")

    def test_promoted_standbys_have_their_own(self) -> None:
        self.start().execute(LOAD)
        one, two = (self.enterContext(start_cluster(primary=self.cluster)) for _ in range(2))
        follower = self.enterContext(start_cluster(primary=one)).connect(self.database)
        cursors = [one.connect(self.database), two.connect(self.database)]
        self.assertEqual([value(cursor, SUM) for cursor in (*cursors, follower)], [5050] * 3)
        timeline = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"
        for cursor in cursors:
            cursor.execute("SELECT pg_promote()")
            self.assertEqual(value(cursor, timeline), "00000002")
        self.wait_for_replay(cursors[0], follower)
        self.fails(follower, SUM, "load it again")
        for cursor in cursors:
            self.assert_is_apart(cursor)
        cursors[0].execute(APPEND)
        self.wait_for_replay(cursors[0], follower)
        self.assertEqual([value(cursor, SUM) for cursor in (*cursors, follower)], [56, 55, 56])

    def test_a_backup_that_is_started_on_the_same_timeline_has_its_own(self) -> None:
        self.start().execute(LOAD)
        with start_cluster(primary=self.cluster, is_standby=False) as clone:
            self.assert_is_apart(clone.connect(self.database))

    def test_copies_outlast_a_restart_of_postgresql(self) -> None:
        self.start().execute(LOAD)
        self.cluster.restart()
        self.assertEqual(value(self.cluster.connect(self.database), SUM), 5050)

    def test_dropping_a_server_frees_what_no_other_reaches(self) -> None:
        cursor = self.start()
        create = f"FOREIGN DATA WRAPPER gpuagg_fdw OPTIONS (address '{self.server.address}'"
        self.gpuagg("load", "shared", "-", text="i\n7\n")
        cursor.execute(f"""{LOAD};
            CREATE SERVER part {create}, prefix 'p_');
            SELECT gpuagg_load('part', 'kept', 'SELECT 1 AS i')""")
        cursor.execute("BEGIN; DROP SERVER gpu CASCADE; ROLLBACK")
        cursor.execute("BEGIN; SAVEPOINT s; DROP SERVER gpu CASCADE; ROLLBACK TO s; COMMIT")
        cursor.execute(f"DROP SERVER gpu CASCADE; CREATE SERVER gpu {create})")
        self.assertEqual(value(cursor, LISTED), "p_kept shared t")
        for dropped, left in ("gpu", "p_kept shared"), ("gpu, part", "shared"):
            cursor.execute(f"DROP SERVER {dropped}")
            cursor.execute(f"CREATE SERVER gpu {create})")
            self.assertEqual(value(cursor, LISTED), left)
        self.assertFalse([line for line in cursor.connection.notices if "WARNING" in line])

    def test_a_role_without_rights_on_the_extensions_relations(self) -> None:
        cursor = self.start()
        create = f"""CREATE SERVER gpu FOREIGN DATA WRAPPER gpuagg_fdw
                       OPTIONS (address '{self.server.address}')"""
        cursor.execute(f"""
            DROP SERVER gpu CASCADE;
            CREATE ROLE plain LOGIN;
            GRANT USAGE ON FOREIGN DATA WRAPPER gpuagg_fdw TO plain;
            GRANT EXECUTE ON FUNCTION gpuagg_load TO plain;
            SET ROLE plain; {create}; {LOAD}; RESET ROLE""")
        self.assertIn("t\tgpu\t", self.cluster.run("pg_dump", "--username=plain", self.database))
        cursor.execute("DROP OWNED BY plain")
        cursor.execute(create)
        self.assertEqual(value(cursor, LISTED), "")

    def test_dropping_a_server_uses_the_token_and_needs_no_answer(self) -> None:
        tokens = self.cluster.folder / "tokens"
        tokens.write_text("secret-writer\n")
        cursor = self.start(f"--token-file={tokens}")
        mapping = "CREATE USER MAPPING FOR test SERVER gpu OPTIONS (token 'secret-writer')"
        create = f"""CREATE SERVER gpu FOREIGN DATA WRAPPER gpuagg_fdw
                       OPTIONS (address '{self.server.address}'); {mapping}"""
        cursor.execute(f"{mapping}; {LOAD}; DROP SERVER gpu CASCADE")
        cursor.execute(create)
        self.assertEqual(value(cursor, LISTED), "")
        self.server.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.server.process.pid, os.WUNTRACED)
        cursor.execute("DROP SERVER gpu CASCADE")
        self.assertIn('"gpu" were not dropped: no answer', cursor.connection.notices[-1])
        self.assertEqual(value(cursor, "SELECT count(*) FROM pg_foreign_server"), 0)

    def test_only_a_private_copy_keeps_scales_for_later_rows(self) -> None:
        cursor = self.start()
        load = "SELECT gpuagg_load('gpu', 'n', 'SELECT %s::numeric AS n', append => %s)"
        cursor.execute(f"{SHARE}; {load % ('1.25', False)}")
        self.assertNotIn("scale", self.gpuagg("query", "select * from n"))
        self.fails(cursor, load % ("3", True), r"Write round\(n, 2\)")

    def test_other_clients_see_only_what_is_shared(self) -> None:
        cursor = self.start()
        cursor.execute(LOAD.replace("'t'", "'hidden'"))
        self.assertNotIn("hidden", self.gpuagg("tables"))
        self.assertIn("does not exist", self.gpuagg("query", "select sum(i) from hidden"))
        self.assertIn("does not exist", self.gpuagg("drop", "hidden"))
        self.assertEqual(value(cursor, LISTED), "hidden")

        other = self.restore("reader")
        cursor.execute(f"""{SHARE}; {LOAD};
            CREATE TYPE mood AS ENUM ('sad', 'glad');
            SELECT gpuagg_load('gpu', 'typed',
              $$SELECT 'glad'::mood AS m, 'pg_class'::regclass AS r, 'a'::char(2) AS c$$)""")
        self.assertIn("5050", self.gpuagg("query", SUM))
        self.assertEqual(value(other, SUM), 5050)
        self.assertEqual(value(other, LISTED), "t typed")

        # An enum or an OID of one database need not mean the same in another.
        other.execute("""
            CREATE TYPE mood AS ENUM ('sad', 'happy');
            CREATE FOREIGN TABLE typed (m mood, r regclass, c char(2)) SERVER gpu""")
        self.assertEqual(value(other, "SELECT count(*) FROM typed WHERE c = 'a'"), 1)
        self.fails(other, "SELECT max(m) FROM typed", "is mood, but its copy holds text")
        self.fails(other, "SELECT r FROM typed", "is regclass, but its copy holds oid of")
        other.execute("ALTER TYPE mood RENAME VALUE 'happy' TO 'glad'")
        self.assertEqual(value(other, "SELECT max(m) FROM typed"), "glad")

    def test_a_shared_table_is_read_and_left_alone(self) -> None:
        cursor = self.start()
        self.gpuagg("load", "t", "-", "--type=i=int4", text="i\n7\n")
        self.assertEqual(value(cursor, SUM), 7)
        for sql in APPEND, DROP:
            self.fails(cursor, sql, "is shared, and is not this database's copy")
        cursor.execute(LOAD)
        self.assertEqual((value(cursor, SUM), value(cursor, LISTED)), (5050, "t"))
        self.assertRegex(self.gpuagg("query", SUM), r"\b7\b")
        cursor.execute(f"{DROP}; {SHARE}; {APPEND}")
        self.assertRegex(self.gpuagg("query", SUM), r"\b8\b")

    def test_a_shared_table_does_not_stand_in_for_a_lost_copy(self) -> None:
        cursor = self.start()
        cursor.execute(f"""{LOAD};
            CREATE SCHEMA fast;
            IMPORT FOREIGN SCHEMA gpuagg FROM SERVER gpu INTO fast;
            CREATE FOREIGN TABLE later (i int) SERVER gpu OPTIONS (table_name 't');
            CREATE FOREIGN TABLE theirs (i int) SERVER gpu""")
        self.server.kill()
        self.server.start()
        for name in "t", "theirs":
            self.gpuagg("load", name, "-", "--type=i=int4", text="i\n7\n")
        for session in cursor, self.restore("restored_names"):
            for sql in SUM, "ANALYZE t", "TABLE fast.t", "TABLE later":
                self.fails(session, sql, "has no copy .* load it again")
            self.assertEqual(value(session, "TABLE theirs"), 7)
        cursor.execute("""
            DROP FOREIGN TABLE fast.t;
            IMPORT FOREIGN SCHEMA gpuagg FROM SERVER gpu INTO fast;
            ALTER FOREIGN TABLE later OPTIONS (ADD private 'false')""")
        self.assertEqual((value(cursor, "TABLE fast.t"), value(cursor, "TABLE later")), (7, 7))

    def test_a_server_that_ignores_owners_gets_no_rows(self) -> None:
        cursor = self.start()
        calls: list[tuple[str, str]] = []

        class Ignorant(grpc.GenericRpcHandler):  # type: ignore[misc]
            def service(self, call: Any) -> Any:
                calls.append((call.method, dict(call.invocation_metadata)["gpuagg-owner-key"]))
                return grpc.unary_unary_rpc_method_handler(lambda request, context: b"")

        server = grpc.server(self.enterContext(ThreadPoolExecutor()), [Ignorant()])
        addresses = [f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}" for _ in range(2)]
        server.start()
        self.addCleanup(server.stop, None)
        for address in addresses:
            cursor.execute(f"ALTER SERVER gpu OPTIONS (SET address '{address}')")
            for sql in LOAD, DROP, SUM:
                self.fails(cursor, sql, "cannot keep tables private; upgrade it")
        self.assertEqual({method for method, _ in calls}, {"/gpuagg.v1.Aggregator/ListTables"})
        # What one address is sent is of no use at another.
        self.assertEqual(len({key for _, key in calls}), 2)


if __name__ == "__main__":
    unittest.main()
