"""Requests within every limit whose rows, groups or texts each take long.

Those that must be stopped would run for hours, so CTest's time limit is the judge.
"""

import struct
import time
import unittest
from typing import Any

from serving import Batch, ServingCase, coded_texts, text_parameter, texts
from streams import SUM, Stream, await_counters, await_requests, batch, status, sum_in

CANCELLED, DEADLINE_EXCEEDED = 1, 4
SMALL_ROWS = 65_504
# The server sees one core for each of PoCL's threads.
TWO_CORES = {"POCL_MAX_PTHREAD_COUNT": "2", "POCL_CPU_MAX_CU_COUNT": "2"}


def any_of(test: str, count: int) -> str:
    return " or ".join(test.format(i=i + 2) for i in range(count))


def costly(count: int) -> str:
    """True only where x is 7, after that many divisions."""
    return any_of("x / {i} = -1", count) + " or x = 7"


def unlike(count: int, **fields: object) -> list[dict[str, object]]:
    """Costly requests that differ in more than their bounds, so that each adds to a pass."""
    return [
        {"sql": f"select count(*) from t where {costly(15)} or x = {100 + i}", **fields}
        for i in range(count)
    ]


def numbers(rows: int) -> Batch:
    """One row in eight is 7."""
    return batch(*range(8), times=rows // 8)


class LaunchSizeTest(ServingCase):
    def test_every_kind_of_launch_shrinks_as_its_program_grows(self) -> None:
        self.start(**TWO_CORES)
        self.put("t", numbers(80_000))
        ranges = {"row_counts": [80] * 1000}
        count, rows = "select count(*) from t where {}", numbers(64_000)
        kinds: list[tuple[str, Any, str, dict[str, object], int]] = [
            ("small call", self.ask_stream, count, {"batch": rows}, 1),
            ("unary call", self.ask_unary, count, {"batch": rows}, 1),
            ("many calls", self.ask_stream, count, {"calls": ranges}, 1),
            ("shared scan", self.ask_stream, count, {}, 2),
            ("large batch", self.ask_stream, count, {"batch": numbers(80_000)}, 2),
            ("scan stream", self.ask_scan, count, {"batch": rows}, 1),
            ("groups", self.ask_stream, count + " group by x * 1000003", {}, 5),
            ("selection", self.ask_stream, "select x from t where {}", {}, 12),
        ]
        for name, ask, sql, request, most_cheap_launches in kinds:
            with self.subTest(name):
                cheap = ask(sql=sql.format("x = 7"), **request)
                reply = ask(sql=sql.format(costly(300)), **request)
                self.assertGreater(cheap.result.row_count, 0)
                self.assertEqual(reply.result, cheap.result)
                self.assertLessEqual(cheap.execution.launches, most_cheap_launches)
                self.assertGreater(reply.execution.launches, 20)

    def test_the_kernel_of_a_gpu_gives_the_same_answers_in_short_pieces(self) -> None:
        self.start("--tuning=gpu")
        self.put("t", numbers(20_000))
        short = {"row_counts": [16] * 1000}
        for sql in [
            "select count(*) from t where {}",
            "select x from t where {} group by x * 9, x",
        ]:
            for calls in ({}, short):
                cheap = self.ask_stream(sql=sql.format("x = 7"), calls=calls)
                reply = self.ask_stream(sql=sql.format(costly(400)), calls=calls)
                self.assertGreater(cheap.result.row_count, 0)
                self.assertEqual(reply.result, cheap.result)
                self.assertGreater(reply.execution.launches, cheap.execution.launches)

    def test_a_launch_takes_few_costly_requests(self) -> None:
        self.start(**TWO_CORES)
        for tests, fewest, most in [(0, 500, 500), (30, 1, 250)]:
            sql = f"select count(*) from t where {costly(tests) if tests else 'x = 7'}"
            stream = self.many(self.channel)
            stream.send(requests=[{"sql": sql, "batch": numbers(256)}] * 500)
            stream.close()
            replies = [reply for sent in stream.replies for reply in sent.replies]
            self.assertEqual([*map(sum_in, replies)], [32] * 500)
            largest = max(reply.execution.requests_in_launch for reply in replies)
            self.assertTrue(fewest <= largest <= most, largest)

    def test_a_piece_stays_short_when_its_rows_turn_costly(self) -> None:
        self.start(**TWO_CORES)
        sql = f"select count(*) from t where x > $1 and ({costly(300)})"
        self.put("t", numbers(200_000))
        for least, answer in [(6, 25_000), (100, 0), (-1, 25_000)]:
            calls = {"parameters": [{"type": "INT8", "list": {"ints": [least]}}]}
            reply = self.ask_stream(sql=sql, calls=calls, result_form="RESULT_FORM_ARROW")
            self.assertEqual(sum_in(reply), answer)
        self.assertGreater(reply.execution.launches, 10)

    def test_no_kernel_is_compiled_for_a_huge_program(self) -> None:
        self.start("--specialize=always")
        before = status(self.channel).devices[0].specialized_kernels
        reply = self.ask_unary(sql=f"select count(*) from t where {costly(2400)}", batch=numbers(8))
        self.assertEqual(sum_in(reply), 1)
        self.assertEqual(status(self.channel).devices[0].specialized_kernels, before)


class InterruptionTest(ServingCase):
    def expect_stops(self, **request: Any) -> None:
        """By its timeout and by cancellation, while others are answered."""
        for ask in (self.ask_stream, self.ask_unary):
            reply = ask(**request, timeout_milliseconds=300)
            self.assertEqual(reply.error.code, DEADLINE_EXCEEDED, reply.error)

        stream = self.many(self.channel)
        stream.send(requests=[{**request, "id": 1}, {"id": 2, "sql": SUM, "batch": batch(3)}])
        self.assertEqual([reply.id for reply in next(stream.replies).replies], [2])
        self.assertEqual(sum_in(self.ask_unary(sql=SUM, batch=batch(4))), 4)
        stream.send(cancel_ids=[1])
        (reply,) = next(stream.replies).replies
        self.assertEqual((reply.id, reply.error.code), (1, CANCELLED))
        stream.close()
        self.expect_sound_server()

    def await_launches(self, count: int) -> None:
        goal = status(self.channel).counters.launches + count
        await_counters(self.channel, lambda now: now.launches >= goal)

    def test_small_calls_of_a_huge_program(self) -> None:
        self.start("--hang-seconds=10")
        column = {"name": "ts", "type": "TIMESTAMP", "values": struct.pack("<q", 1) * SMALL_ROWS}
        tests = any_of("extract(doy from ts + interval '{i} months') = 999", 2400)
        request = {
            "sql": f"select count(*) from t where {tests}",
            "batch": {"row_count": SMALL_ROWS, "columns": [column]},
        }
        self.expect_stops(**request, calls={"count": 32})
        self.expect_stops(**request)

    def test_a_cheap_scan_does_not_wait_for_a_costly_one_of_the_same_table(self) -> None:
        self.start()
        self.put("t", numbers(4_000_000))
        stream = self.many(self.channel)
        request = {"sql": f"select count(*) from t where {costly(10_000)}"}
        stream.send(requests=[{**request, "id": 1}] * 4)
        await_requests(self.channel, 4)
        self.await_launches(8)
        stream.send(requests=[{"id": 2, "sql": SUM}])
        (reply,) = next(stream.replies).replies
        self.assertEqual((reply.id, sum_in(reply)), (2, 14_000_000))
        stream.send(cancel_ids=[1])
        stream.close()
        codes = [reply.error.code for sent in stream.replies for reply in sent.replies]
        self.assertEqual(codes, [CANCELLED] * 4)

    def test_a_shared_scan_can_be_left_by_its_leader_and_by_those_who_wait(self) -> None:
        self.start()
        self.put("t", numbers(4_000_000))
        stream = self.many(self.channel)

        def send(number: int, count: int) -> None:
            stream.send(requests=unlike(count, id=number))
            self.await_launches(20)

        def cancel(number: int, count: int) -> None:
            stream.send(cancel_ids=[number])
            replies: list[Any] = []
            while len(replies) < count:
                replies += next(stream.replies).replies
            self.assertEqual([(r.id, r.error.code) for r in replies], [(number, CANCELLED)] * count)

        # The first has a pass to itself, and the others then share a long one.
        send(1, 100)
        self.assertEqual([reply.id for reply in next(stream.replies).replies], [1])
        send(2, 1)
        cancel(2, 1)
        send(3, 1)
        send(4, 100)
        cancel(1, 99)
        self.await_launches(20)
        cancel(3, 1)
        cancel(4, 100)

    def expect_cancelled(self, stream: Stream, fewest: int) -> None:
        """So that many of its requests were still running."""
        stream.send(cancel_ids=[0])
        stream.close()
        codes = [reply.error.code for sent in stream.replies for reply in sent.replies]
        self.assertGreaterEqual(codes.count(CANCELLED), fewest)

    def test_a_newcomer_does_not_wait_for_a_crowded_pass(self) -> None:
        self.start(**TWO_CORES)
        self.put("t", numbers(8_000_000))
        crowd = self.many(self.channel)
        sqls = [f"select count(*) from t where x / 3 + x / 5 + {i} = 2" for i in range(256)]
        crowd.send(requests=[{"sql": sql} for sql in sqls])
        next(crowd.replies)
        self.await_launches(20)
        for ask in (self.ask_unary, self.ask_stream):
            self.assertEqual(sum_in(ask(sql=SUM)), 28_000_000)
        self.expect_cancelled(crowd, 64)

    def test_a_query_does_not_share_a_pass_that_another_stream_crowds(self) -> None:
        self.start(**TWO_CORES)
        self.put("t", numbers(2_000_000))
        # Both the crowd and the query wait for this one's pass.
        self.many(self.channel).send(requests=unlike(1))
        self.await_launches(2)
        crowd = self.many(self.channel)
        crowd.send(requests=unlike(256))
        await_requests(self.channel, 257)
        reply = self.ask_stream(sql=f"select count(*) from t where {costly(3)}")
        self.assertEqual(sum_in(reply), 250_000)
        self.expect_cancelled(crowd, 128)

    def test_the_dashboards_of_several_streams_share_long_passes(self) -> None:
        self.start(**TWO_CORES)
        self.put("t", numbers(4_000_000))
        request = {"sql": "select sum(x * x) from t where x between 2 and 6"}
        streams = [self.many(self.channel) for _ in range(4)]
        most = 0
        for _ in range(5):
            for stream in streams:
                stream.send(requests=[request] * 16)
            for stream in streams:
                replies: list[Any] = []
                while len(replies) < 16:
                    replies += next(stream.replies).replies
                self.assertEqual({reply.error.code for reply in replies}, {0})
                most = max(most, *(reply.execution.requests_in_launch for reply in replies))
        self.assertGreater(most, 16)

    def test_a_long_parameter_is_read_once_for_all_its_calls(self) -> None:
        self.start()
        padded = coded_texts([" " * 4_000_000 + "1", " " * 4_000_000 + "2"], 250_000)
        long = ["a" * 4_000_000, "b" * 4_000_000]
        for test, rows, parameter in [
            ("x = $1", batch(1), padded),
            ("x + 0.0 = $1", batch(1), padded),
            ("s = $1", texts(["c", long[0]]), coded_texts(long, 250_000)),
            ("s <= $1 and s >= $1", texts(["c", long[0]]), coded_texts(long, 250_000)),
        ]:
            with self.subTest(test):
                reply = self.ask_unary(
                    sql=f"select count(*)::int2 from t where {test}",
                    batch=rows,
                    calls={"count": 500_000, "parameters": [parameter]},
                )
                self.assertEqual(reply.error.message, "")
                self.assertTrue(reply.result.columns[0].values == b"\1\0\0\0" * 250_000)

        reply = self.ask_unary(
            sql="select count(*) from t group by date_trunc($1, timestamp '2000-01-01')",
            batch=batch(1),
            calls={"count": 500_000, "parameters": [coded_texts([long[0]] * 2, 250_000)]},
        )
        self.assertIn("aaa", reply.error.message)

    def test_dictionary_coded_parameters_reach_every_clause(self) -> None:
        self.start()
        # Of the values 1 to 4, the first call takes 2 and the second takes 3.
        for sql in [
            "select max(x) from t where x = length($1)",
            "select length($1)::int8 + 0 * count(*) from t",
            "select x from t group by x having x = length($1)",
            "select x from t group by x order by abs(x - length($1)) limit 1",
            "select x from t group by x order by x offset length($1) - 1 limit 1",
            "select percentile_disc(length($1) / 4.0) within group (order by x) from t",
        ]:
            with self.subTest(sql):
                calls = {"count": 4, "parameters": [coded_texts(["aa", "bbb"], 2)]}
                reply = self.ask_stream(sql=sql, batch=batch(1, 2, 3, 4), calls=calls)
                self.assertEqual(reply.error.message, "")
                self.assertEqual(reply.result.columns[0].values, struct.pack("<4q", 2, 3, 2, 3))

    def test_functions_of_long_parameters(self) -> None:
        self.start()
        parameter = coded_texts(["a" * 4_000_000, "b" * 4_000_000], 500_000)
        calls = {"count": 1_000_000, "parameters": [parameter]}
        for sql in [
            "select count(*) from t where s = upper($1)",
            "select count(*) from t where length(s) = length($1)",
            "select max(s) = $1 from t",
        ]:
            with self.subTest(sql):
                self.expect_stops(sql=sql, batch=texts(["a"]), calls=calls)

    def test_planning(self) -> None:
        self.start()
        before = status(self.channel).counters.plans_made
        powers = ",".join(f"power(1.{i}, .7)::int" for i in range(10_000))
        sql = f"select count(*) from t where x in ({powers})"
        for ask in (self.ask_unary, self.ask_stream):
            reply = ask(sql=sql, batch=batch(1), timeout_milliseconds=20)
            self.assertEqual(reply.error.code, DEADLINE_EXCEEDED, reply.error)
        self.assertEqual(status(self.channel).counters.plans_made, before)

    def test_sorting(self) -> None:
        self.start()
        rows: Batch = batch(*range(400_000))
        column = coded_texts(["a" * 6_000_000 + end for end in "dhbfcgae"], 50_000)
        self.put("t", {**rows, "columns": [*rows["columns"], column]})
        for sql in ["select x from t order by s, x", "select x from t group by s, x limit 300000"]:
            with self.subTest(sql):
                # Long enough for the rows to have been read.
                reply = self.ask_stream(sql=sql, timeout_milliseconds=4000)
                self.assertEqual(reply.error.code, DEADLINE_EXCEEDED, reply.error)
        self.expect_sound_server()

    def test_one_long_text(self) -> None:
        self.start()
        rows, run = texts(["a" * 3_000_000]), "a" * 1_000_000
        for test, parameter in [
            ("s like $1", f"%{run}b{run}%"),
            ("s ilike $1", f"%{run}b{run}%"),
            ("s like $1", f"%_{run}b"),
            ("btrim(s, $1) = ''", "b" * 10_000_000 + "a"),
        ]:
            with self.subTest(test):
                sql = f"select count(*) from t where {test}"
                self.expect_stops(sql=sql, batch=rows, calls=text_parameter(parameter))

    def test_splitting_takes_the_sum_of_its_lengths_and_not_their_product(self) -> None:
        self.start()
        reply = self.ask_unary(
            sql="select sum(length(split_part(s, $1, 1))) from t",
            batch=texts(["a" * 20_000_000]),
            calls=text_parameter("a" * 10_000_000 + "b"),
            result_form="RESULT_FORM_ARROW",
        )
        self.assertEqual(sum_in(reply), 20_000_000)

    def test_many_texts(self) -> None:
        self.start()
        rows = texts([f"{i:0100}" for i in range(200_000)])
        self.put("t", rows)
        tests = any_of("upper(s) like '%000000000000000000000x{i}'", 2000)
        sql = f"select count(*) from t where {tests}"
        self.expect_stops(sql=sql)
        self.expect_stops(sql=sql, calls={"row_counts": [50_000]})
        self.expect_stops(sql=f"select max(case when {tests} then s end) from t")

        scan = self.start_scan(sql, rows)
        while status(self.channel).counters.queued_bytes == 0:
            time.sleep(0.005)
        scan.replies.cancel()
        self.expect_sound_server()

    def test_casts_to_text(self) -> None:
        self.start()
        tests = any_of("x::text like '%x{i}'", 8000)
        self.expect_stops(
            sql=f"select count(*) from t where {tests}", batch=batch(*range(10**6, 2 * 10**6))
        )

    def test_many_groups(self) -> None:
        self.start()
        tests = any_of("sum(x) / {i} = -1", 8000)
        for groups, count in [(1_000_000, 1), (2000, 10_000)]:
            rows, calls = batch(*range(groups)), {"count": count}
            for sql in [
                f"select x from t group by x having {tests}",
                f"select {tests} from t group by x",
                f"select x from t group by x order by {tests} limit 1",
            ]:
                with self.subTest(sql[:40], calls=calls):
                    self.expect_stops(sql=sql, batch=rows, calls=calls)


if __name__ == "__main__":
    unittest.main()
