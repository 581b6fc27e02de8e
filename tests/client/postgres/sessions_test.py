#!/usr/bin/python3
"""What needs signals, several sessions, other databases or a server of its own."""

import json
import os
import shutil
import signal
import subprocess
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import BUILD
from database_case import LOAD, QUERY, SUM, DatabaseCase, plan, value


class SessionsTest(DatabaseCase):
    def test_explain_analyze_says_how_it_ran(self) -> None:
        cursor = self.start()
        cursor.execute(LOAD)
        self.assertRegex(
            plan(cursor, SUM),
            r"Device: .+\n +Remote Requests: 1\n +Launches: 1\n +Requests in Launch: 1\n"
            r" +Queue Time: [\d.]+ ms\n +Kernel Time: [\d.]+ ms",
        )
        explained = value(cursor, f"EXPLAIN (ANALYZE, FORMAT JSON) {SUM}")
        self.assertEqual(explained[0]["Plan"]["Launches"], 1)

    def test_a_hung_server_can_be_cancelled(self) -> None:
        cursor = self.start()
        cursor.execute(LOAD)
        pid = self.server.process.pid
        # The lock lets the server be stopped between two requests of one scan.
        cursor.execute("""
            CREATE FUNCTION hang(n int) RETURNS int LANGUAGE plpgsql AS $$
            BEGIN IF n = 2 THEN PERFORM pg_advisory_xact_lock(1); END IF; RETURN n; END $$""")
        other = self.cluster.connect(self.database)
        other.execute("SELECT pg_advisory_lock(1)")
        correlated = f"""SELECT ({SUM} WHERE i > n)
                         FROM (SELECT hang(n) FROM generate_series(1, 2) AS n OFFSET 0) AS s(n)"""
        with ThreadPoolExecutor() as pool:
            failure = pool.submit(self.fails, cursor, correlated, "due to user request")
            while not (failure.done() or value(other, "SELECT bool_or(NOT granted) FROM pg_locks")):
                time.sleep(0.02)
            os.kill(pid, signal.SIGSTOP)
            os.waitpid(pid, os.WUNTRACED)  # its threads take a moment to stop
            other.execute("SELECT pg_advisory_unlock(1)")
            time.sleep(0.3)
            cursor.connection.cancel()
            failure.result()

        cursor.execute("SET statement_timeout = '200ms'")
        for sql in SUM, LOAD, QUERY, "TABLE gpuagg_copies":
            self.fails(cursor, sql, "due to statement timeout")
        doomed = self.cluster.connect(self.database)
        backend = value(doomed, "SELECT pg_backend_pid()")
        threading.Timer(0.3, other.execute, [f"SELECT pg_terminate_backend({backend})"]).start()
        self.fails(doomed, LOAD, "terminating connection|closed")
        os.kill(pid, signal.SIGCONT)
        cursor.execute("RESET statement_timeout")
        self.assertEqual(value(cursor, SUM), 5050)

    def test_a_waiting_backend_shows_its_wait_and_serves_barriers(self) -> None:
        cursor = self.start()
        cursor.execute(LOAD)
        backend = value(cursor, "SELECT pg_backend_pid()")
        other = self.cluster.connect()
        other.execute("SET statement_timeout = '60s'")
        event = f"SELECT wait_event FROM pg_stat_activity WHERE pid = {backend}"
        pid = self.server.process.pid
        for sql, answer in (SUM, 5050), (LOAD, 100), (QUERY, 1):
            other.execute("CREATE DATABASE doomed")
            os.kill(pid, signal.SIGSTOP)
            os.waitpid(pid, os.WUNTRACED)
            with ThreadPoolExecutor() as pool:
                waiting = pool.submit(value, cursor, sql)
                try:
                    deadline = time.monotonic() + 60
                    while value(other, event) != "Extension":
                        self.assertLess(time.monotonic(), deadline, "no wait event")
                        time.sleep(0.02)
                    other.execute("DROP DATABASE doomed")  # waits for every backend
                    self.assertFalse(waiting.done())
                finally:
                    os.kill(pid, signal.SIGCONT)
                self.assertEqual(waiting.result(), answer)

    def test_a_cancelled_load_leaves_the_old_copy(self) -> None:
        cursor = self.start()
        cursor.execute(LOAD)
        cursor.execute("SET statement_timeout = '500ms'")
        endless = "SELECT gpuagg_load('gpu', 't', 'SELECT generate_series(1, 2000000000) AS i')"
        self.fails(cursor, endless, "due to statement timeout")
        cursor.execute("RESET statement_timeout")
        self.assertEqual(value(cursor, SUM), 5050)

    def test_a_dead_server_is_an_error_until_it_is_back(self) -> None:
        cursor = self.start()
        cursor.execute(f"{LOAD}; PREPARE total AS {SUM}; EXECUTE total")
        threading.Timer(0.5, self.server.kill).start()
        endless = "SELECT gpuagg_load('gpu', 't', 'SELECT generate_series(1, 2000000000) AS i')"
        for sql in endless, "EXECUTE total", LOAD, QUERY:
            self.fails(cursor, sql, 'gpuagg server "gpu": no connection')
        self.assertEqual(self.sqlstate(cursor, SUM), "08006")
        self.server.start()
        self.fails(cursor, "EXECUTE total", "load it again")
        cursor.execute(LOAD)
        self.assertEqual(value(cursor, "EXECUTE total"), 5050)

        # A restart between two statements goes unnoticed, but for the tables.
        self.server.kill()
        self.server.start()
        self.cluster.connect(self.database).execute(LOAD)
        self.assertEqual(value(cursor, "EXECUTE total"), 5050)

    def test_tls_and_tokens(self) -> None:
        pem, key, tokens = (self.cluster.folder / name for name in ("pem", "key", "tokens"))
        command = "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=gpu1"
        command += f" -addext subjectAltName=DNS:gpu1 -keyout {key} -out {pem}"
        subprocess.run(command.split(), check=True, capture_output=True)
        tokens.write_text("secret-writer\nsecret-reader read-only\n")
        for path in pem, key:
            path.chmod(0o644)
        flags = [f"--tls-cert={pem}", f"--tls-key={key}", f"--tls-client-ca={pem}"]
        cursor = self.start(*flags, f"--token-file={tokens}", address="127.0.0.1:0")
        said = self.fails(cursor, LOAD, "needs TLS")
        cursor.execute(f"""ALTER SERVER gpu OPTIONS (
            tls_ca '{pem}', tls_cert '{pem}', tls_key '{key}', tls_server_name 'gpu1')""")
        said += self.fails(cursor, LOAD, 'option "token" of the user mapping')
        cursor.execute("CREATE USER MAPPING FOR PUBLIC SERVER gpu OPTIONS (token 'secret-wrong')")
        said += self.fails(cursor, SUM, 'option "token" of the user mapping')
        cursor.execute("ALTER USER MAPPING FOR PUBLIC SERVER gpu OPTIONS (SET token 'secret x')")
        said += self.fails(cursor, SUM, "token")
        cursor.execute("CREATE USER MAPPING FOR test SERVER gpu OPTIONS (token 'secret-writer')")
        cursor.execute(f"""{LOAD};
            CREATE ROLE reader;
            CREATE VIEW total AS {SUM};
            GRANT ALL ON t, total TO reader;
            GRANT USAGE ON FOREIGN SERVER gpu TO reader;
            GRANT EXECUTE ON FUNCTION gpuagg_load TO reader;
            SET ROLE reader""")
        # A view reads with its owner's token.
        self.assertEqual(value(cursor, "TABLE total"), 5050)
        said += self.fails(cursor, SUM, "token")
        cursor.execute("CREATE USER MAPPING FOR reader SERVER gpu OPTIONS (token 'secret-reader')")
        self.assertEqual(value(cursor, SUM), 5050)
        said += self.fails(cursor, LOAD, "read-only") + plan(cursor, SUM)
        # SELECT is enough only where a mapping covers the role.
        cursor.execute("""RESET ROLE;
            DROP USER MAPPING FOR PUBLIC SERVER gpu;
            CREATE ROLE viewer;
            GRANT SELECT ON t TO viewer;
            SET ROLE viewer""")
        said += self.fails(cursor, SUM, 'user mapping for role "viewer", or for PUBLIC')
        cursor.execute("""RESET ROLE;
            CREATE USER MAPPING FOR PUBLIC SERVER gpu OPTIONS (token 'secret-reader');
            SET ROLE viewer""")
        self.assertEqual(value(cursor, SUM), 5050)
        said += value(cursor, "SELECT array_agg(umoptions::text)::text FROM pg_user_mappings")
        self.assertNotIn("secret", said)

    def test_a_database_whose_collation_is_not_c(self) -> None:
        cursor = self.start(database="TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
        cursor.execute("""
            SELECT gpuagg_load('gpu', 'w', $$SELECT unnest('{b,A,a,B,a}'::text[]) AS w$$);
            IMPORT FOREIGN SCHEMA gpuagg FROM SERVER gpu INTO public""")
        sql = "SELECT w, count(*) FROM w WHERE w <> 'B' GROUP BY w ORDER BY w LIMIT 2"
        self.assertIn("FROM w WHERE (w <> 'B') GROUP BY 1\n", plan(cursor, sql))
        cursor.execute(sql)
        self.assertEqual(cursor.fetchall(), [("a", 2), ("A", 1)])

        def query(sql: str, collation: str = "default") -> str:
            source = f'SELECT w COLLATE "{collation}" FROM w'
            return f"SELECT * FROM gpuagg_query('gpu', $${sql}$$, '{source}') AS r(w text)"

        self.fails(cursor, query("SELECT min(w) FROM t"), 'has the collation "default"')
        self.assertEqual(value(cursor, query("SELECT min(w) FROM t", "C")), "A")
        self.assertEqual(
            value(cursor, query("SELECT w FROM t GROUP BY w HAVING count(*) > 1")), "a"
        )
        labels = "SELECT CASE WHEN length(w) = 1 THEN 'a' ELSE 'B' END FROM t ORDER BY 1"
        self.fails(cursor, query(labels, "C"), "ORDER BY in the collation")

    def test_a_database_that_sorts_by_code_point(self) -> None:
        cursor = self.start(database="TEMPLATE template0 LOCALE 'C.UTF-8'")
        source = "SELECT unnest('{é,z,Z}'::text[]) AS w"
        query = f"SELECT * FROM gpuagg_query('gpu', %s, $${source}$$) AS r(w text)"
        self.assertEqual(value(cursor, query % "'SELECT max(w) FROM t'"), "é")
        self.assertEqual(value(cursor, f"SELECT max(w) FROM ({source}) AS t"), "é")
        self.fails(cursor, query % "'SELECT upper(w) FROM t'", '"upper" in the collation')

    def test_version_1_0_is_updated(self) -> None:
        cursor = self.start()
        cursor.execute(f"""{LOAD};
            DROP EXTENSION gpuagg_fdw CASCADE;
            CREATE SCHEMA "odd place";
            CREATE EXTENSION gpuagg_fdw VERSION '1.0' SCHEMA "odd place";
            CREATE SERVER gpu FOREIGN DATA WRAPPER gpuagg_fdw
              OPTIONS (address '{self.server.address}');
            CREATE FOREIGN TABLE t (i int) SERVER gpu;
            CREATE ROLE "old loader";
            GRANT USAGE ON SCHEMA "odd place" TO PUBLIC;
            GRANT USAGE ON FOREIGN SERVER gpu TO PUBLIC;
            GRANT EXECUTE ON FUNCTION "odd place".gpuagg_load TO "old loader" WITH GRANT OPTION""")
        load = LOAD.replace("gpuagg_load", '"odd place".gpuagg_load').replace("100", "10")
        self.assertEqual(value(cursor, SUM), 5050)
        self.fails(cursor, load, "Run ALTER EXTENSION gpuagg_fdw UPDATE")
        cursor.execute("ALTER EXTENSION gpuagg_fdw UPDATE; SET ROLE pg_monitor")
        self.fails(cursor, load, "permission denied for function")
        cursor.execute(f'SET ROLE "old loader"; {load}; RESET ROLE')
        self.assertEqual(value(cursor, SUM), 55)
        self.assertRegex(
            self.cluster.run("pg_dump", self.database),
            'gpuagg_load.*drop_row_security.* TO "old loader" WITH GRANT OPTION',
        )

    def test_a_database_that_is_not_utf8(self) -> None:
        cursor = self.start(database="TEMPLATE template0 ENCODING WIN1252")
        cursor.execute("""
            SELECT gpuagg_load('gpu', 'é', $$SELECT unnest('{€,é,é}'::text[]) AS "ü"$$);
            IMPORT FOREIGN SCHEMA gpuagg FROM SERVER gpu INTO public""")
        self.assertEqual(value(cursor, "SELECT count(*) FROM é WHERE ü = 'é'"), 2)
        self.assertEqual(value(cursor, "SELECT min(ü) FROM é"), "€")

    def test_a_selection_larger_than_a_result(self) -> None:
        cursor = self.start("--max-result-bytes=100K")
        cursor.execute(LOAD.replace("100", "300000"))
        sql = "SELECT sum(i + 0 * random()::int) FROM t WHERE i % 3 = 0"
        self.assertNotIn("Remote Requests: 1\n", plan(cursor, sql))
        self.assertEqual(value(cursor, sql), 15000150000)

    def test_a_server_with_small_messages(self) -> None:
        cursor = self.start("--max-message-bytes=64K")
        cursor.execute("ALTER SERVER gpu OPTIONS (ADD max_message_bytes '65536')")
        self.assertEqual(value(cursor, LOAD.replace("100", "100000")), 100000)
        self.assertEqual(value(cursor, SUM), 5000050000)
        many_rows = QUERY.replace("SELECT 1", "SELECT generate_series(1, 100000)")
        self.assertEqual(value(cursor, many_rows), 5000050000)
        cursor.execute("ALTER SERVER gpu OPTIONS (SET max_message_bytes '64K')")
        self.fails(cursor, SUM, "must be a number from 65536")

    def test_groups_and_limits_larger_than_a_result(self) -> None:
        cursor = self.start("--max-result-bytes=100K")
        cursor.execute(LOAD.replace("100", "70000"))
        cursor.execute("SET plan_cache_mode = force_generic_plan")
        cursor.execute("PREPARE top AS SELECT i FROM t ORDER BY i DESC LIMIT $1 OFFSET $2")
        for sql, expected in {
            "SELECT i FROM t LIMIT 60001": range(1, 60002),
            "SELECT i FROM t OFFSET 5": range(6, 70001),
            "EXECUTE top(60001, 7)": range(69993, 9992, -1),
            "EXECUTE top(NULL, NULL)": range(70000, 0, -1),
            "SELECT DISTINCT i FROM t": range(1, 70001),
            "SELECT i, count(*) FROM t GROUP BY 1 ORDER BY 2 LIMIT 1e18": range(1, 70001),
        }.items():
            self.assertNotIn("Remote Requests: 1\n", plan(cursor, sql))
            cursor.execute(sql)
            self.assertEqual([row[0] for row in cursor.fetchall()], list(expected), sql)

    def test_an_ordered_copy_is_read_in_pages(self) -> None:
        cursor = self.start("--max-result-bytes=100K")
        load = "SELECT gpuagg_load('gpu', 't', 'SELECT generate_series(%s) AS i', %s)"
        cursor.execute(load % ("200000, 1, -2", "order_by => '{i}'"))
        cursor.execute("SELECT i FROM t LIMIT 3")
        self.assertEqual(cursor.fetchall(), [(2,), (4,), (6,)])
        # The server merges the two runs while the first pages are read.
        cursor.execute(load % ("199999, 1, -2", "append => true"))
        for sql in "SELECT i FROM t", "SELECT i FROM t LIMIT 200000":
            cursor.execute(sql)
            self.assertEqual(sorted(row[0] for row in cursor.fetchall()), list(range(1, 200001)))
            self.assertNotIn("Remote Requests: 1\n", plan(cursor, sql))

        self.fails(cursor, load % ("1, 2", "order_by => '{j}'"), 'has no column "j"')
        self.fails(cursor, load % ("1, 2", "order_by => '{NULL}'"), "must not hold NULL")
        self.assertEqual(self.sqlstate(cursor, load % ("1, 2", "order_by => '{i,i}'")), "42701")
        cursor.execute(LOAD)
        other_order = load % ("1, 2", "append => true, order_by => '{i}'")
        self.assertEqual(self.sqlstate(cursor, other_order), "42P16")

    def test_groups_that_do_not_fit_are_not_read_in_pages(self) -> None:
        cursor = self.start("--max-group-bytes=1M")
        cursor.execute(LOAD.replace("100", "300000"))
        self.fails(cursor, "SELECT i, count(*) FROM t GROUP BY 1", "(?s)max_group_bytes.*pushdown")
        command = [str(BUILD / "bin/gpuagg"), "status", "--format=json"]
        status = subprocess.check_output([*command, f"--server={self.server.address}"])
        # The whole query, and then a page of one row.
        self.assertEqual(json.loads(status)["failed_requests"], 2)

    def test_errors_have_postgresqls_sqlstates(self) -> None:
        cursor = self.start()
        source = "SELECT 0 AS i, 'a' AS s, date 'infinity' AS d"
        cursor.execute(f"""
            CREATE TABLE plain AS {source};
            SELECT gpuagg_load('gpu', 'copy', 'TABLE plain');
            IMPORT FOREIGN SCHEMA gpuagg FROM SERVER gpu INTO public""")
        pushed = {
            "sum(1 / i)": "22012",
            "sum(2147483647 - i + 1)": "22003",
            "max(d - d)": "22008",
            "max(substr(s, 1, -1))": "22011",
            "max(split_part(s, ',', 0))": "22023",
            "percentile_cont(2) WITHIN GROUP (ORDER BY i)": "22003",
        }
        for item, state in (pushed | {"sum(nope)": "42703", "sum(s)": "42883"}).items():
            with self.subTest(item):
                query = f"gpuagg_query('gpu', $$SELECT {item} FROM t$$, 'TABLE plain') AS r(x text)"
                for sql in f"{item} FROM plain", f"{item} FROM copy", f"* FROM {query}":
                    self.assertEqual(self.sqlstate(cursor, f"SELECT {sql}"), state, sql)
        self.assertEqual(self.sqlstate(cursor, "SELECT gpuagg_drop('gpu', 'absent')"), "42P01")

    def test_gpuagg_query_explains_under_the_checks_of_its_select(self) -> None:
        cursor = self.start()
        cursor.execute(f"""{LOAD};
            CREATE TABLE visits AS SELECT generate_series(1, 5) AS i, now() AS at;
            ALTER TABLE visits ENABLE ROW LEVEL SECURITY;
            CREATE POLICY few ON visits USING (i <= 3);
            CREATE ROLE explainer;
            GRANT USAGE ON FOREIGN SERVER gpu TO explainer;
            GRANT EXECUTE ON FUNCTION gpuagg_query TO explainer;
            SET ROLE explainer;
            SET timezone = 'Asia/Tokyo'""")

        def explain(sql: str) -> str:
            query = f"gpuagg_query('gpu', $${sql}$$, 'TABLE visits') AS r(line text)"
            return f"SELECT string_agg(line, E'\\n') FROM {query}"

        select = "SELECT avg(i) FROM t WHERE i > 1"
        for prefix in "EXPLAIN", "EXPLAIN ANALYZE":
            self.fails(cursor, explain(f"{prefix} {select}"), "permission denied for table visits")
        cursor.execute("RESET ROLE; GRANT SELECT ON visits TO explainer; SET ROLE explainer")
        # The rows are those that the policy allows, and not the 100 of the copy named t.
        self.assertIn("Rows to read: 3 of 3", value(cursor, explain(f"EXPLAIN {select}")))
        self.assertIn("3 rows read, 2 passed", value(cursor, explain(f"EXPLAIN ANALYZE {select}")))
        cursor.execute("SET timezone = 'FOO5BAR,M3.2.0,M11.1.0'")
        self.fails(cursor, explain("EXPLAIN SELECT max(at::date) FROM t"), "time zone FOO5BAR")

    def test_a_zone_is_used_only_where_the_server_agrees(self) -> None:
        cursor = self.start()
        load = (
            """SELECT gpuagg_load('gpu', 'z', $$SELECT timestamptz '2024-07-01 04:30Z' AS at$$);"""
        )
        cursor.execute(f"""{load}
            CREATE FOREIGN TABLE z (at timestamptz) SERVER gpu;
            SET timezone = 'America/New_York'""")
        hours = "SELECT max(extract(hour FROM at{})) FROM z"
        in_session, named = hours.format(""), hours.format(" AT TIME ZONE 'America/New_York'")
        for sql in (in_session, named):
            self.assertNotIn("Ran Locally", plan(cursor, sql))

        # This server's New York has Chicago's rules, and it has no Paris.
        zones = self.cluster.folder / "zones"
        for name, rules in ("America/New_York", "America/Chicago"), ("Asia/Amman", "Asia/Amman"):
            (zones / name).parent.mkdir(parents=True)
            shutil.copy(f"/usr/share/zoneinfo/{rules}", zones / name)
        self.server.kill()
        self.server.environment = self.server.environment | {"TZDIR": str(zones)}
        self.server.start()
        cursor.execute(load)
        paris = hours.format(" AT TIME ZONE 'Europe/Paris'")
        for sql, hour in (in_session, 0), (named, 0), (paris, 6):
            self.assertEqual(value(cursor, sql), hour)
            self.assertIn("Ran Locally: the server lacks the time zone", plan(cursor, sql))
        self.assertNotIn("Ran Locally", plan(cursor, hours.format(" AT TIME ZONE 'Asia/Amman'")))

    def test_columns_that_another_client_has_typed(self) -> None:
        cursor = self.start()
        rows = self.cluster.folder / "typed.csv"
        rows.write_text(f"size,id,wait\nsmall,{'a' * 32},1 day\nlarge,{'b' * 32},02:00\n")
        types = "size=enum(small,large)", "id=uuid", "wait=interval"
        command = [str(BUILD / "bin/gpuagg"), "load", "typed", str(rows)]
        command += [f"--server={self.server.address}", *(f"--type={name}" for name in types)]
        subprocess.run(command, check=True, capture_output=True)
        cursor.execute("""
            ALTER SERVER gpu OPTIONS (ADD shared 'true');
            IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (typed) FROM SERVER gpu INTO public;
            SELECT gpuagg_load('gpu', 'typed', 'TABLE typed', append => true)""")
        # The enum is imported as text, and so sorts as that.
        sql = """SELECT (min(size), count(DISTINCT id), sum(wait))::text FROM typed
                 WHERE size <> 'medium' AND id > '00000000000000000000000000000000'"""
        self.assertEqual(value(cursor, sql), '(large,2,"2 days 04:00:00")')
        self.assertNotRegex(plan(cursor, sql), "Ran Locally|Not Pushed")

    def test_a_load_within_a_statement_may_drop_the_scales(self) -> None:
        cursor = self.start()
        cursor.execute("""
            SELECT gpuagg_load('gpu', 'n', 'SELECT unnest(ARRAY[1.5, 2.25]) AS n');
            CREATE FOREIGN TABLE n (n numeric) SERVER gpu;
            SELECT (SELECT sum(n) FROM n WHERE n < k)::text,
                   gpuagg_load('gpu', 'n', 'SELECT 1.000 AS n')
            FROM generate_series(2, 3) AS k""")
        self.assertEqual(cursor.fetchall(), [("1.5", 1), ("1.000", 1)])

    def test_queries_see_whole_loads(self) -> None:
        cursor = self.start()
        cursor.execute(LOAD)

        def work(sql: str) -> set[int]:
            session = self.cluster.connect(self.database)
            return {value(session, sql) for _ in range(50)}

        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(work, [LOAD, LOAD.replace("100", "10"), *[SUM] * 6])
            self.assertLessEqual(set().union(*list(answers)[2:]), {55, 5050})

    def test_threads_of_the_library_take_no_signals(self) -> None:
        cursor = self.start()
        cursor.execute(f"{LOAD}; {SUM}")
        backend = str(value(cursor, "SELECT pg_backend_pid()"))
        threads = [task for task in Path(f"/proc/{backend}/task").iterdir() if task.name != backend]
        self.assertTrue(threads)
        for thread in threads:
            blocked = int((thread / "status").read_text().split("SigBlk:")[1].split()[0], 16)
            for number in signal.SIGINT, signal.SIGTERM, signal.SIGALRM, signal.SIGURG:
                self.assertTrue(blocked >> (number - 1) & 1)


if __name__ == "__main__":
    unittest.main()
