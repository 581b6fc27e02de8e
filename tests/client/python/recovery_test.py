"""Lost connections, busy servers and timeouts."""

import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import gpuagg
from servers import rows

SUM = "select sum(x) from t"
# Too long for one message.
LONG = pa.table({"x": pa.repeat(1, 1_500_000)})


def once(condition):
    is_spent = []

    def check():
        if is_spent or not condition():
            return False
        is_spent.append(True)
        return True

    return check


@pytest.mark.parametrize(
    "make, total",
    [
        (lambda: {"x": [1, 2]}, 3),
        (lambda: LONG, len(LONG)),
        (lambda: LONG.to_reader(100_000), len(LONG)),
        (lambda: LONG.to_batches(100_000), len(LONG)),
    ],
)
def test_a_read_is_tried_again(relay, make, total):
    def cut_midway():
        start = relay.bytes_to_server
        relay.should_cut = once(lambda: relay.bytes_to_server - start > 4 * total)

    async def awaited():
        async with gpuagg.connect_async(relay.address) as client:
            await client.query(SUM, make())
            cut_midway()
            return await client.query(SUM, make())

    with gpuagg.connect(relay.address) as client:
        client.query(SUM, make())
        cut_midway()
        assert rows(client.query(SUM, make())) == [(total,)]
    assert rows(asyncio.run(awaited())) == [(total,)]
    assert relay.cuts == 2


def test_an_input_that_is_used_up_is_not_sent_in_part(relay):
    with gpuagg.connect(relay.address) as client:
        relay.should_cut = once(lambda: relay.bytes_to_server > 8 << 20)
        with pytest.raises(gpuagg.UnavailableError) as caught:
            client.query(SUM, (LONG for _ in range(3)))
        assert "cannot be repeated" in caught.value.__notes__[0]
        assert rows(client.query(SUM, LONG)) == [(len(LONG),)]


@pytest.mark.parametrize("mode, total", [("append", 3), ("create", 2)])
def test_a_load_whose_reply_is_lost_lands_once(client, relay, mode, total):
    name = f"once_{mode}"
    if mode == "append":
        client.load(name, {"x": [1]})
    before = client.tables()
    with gpuagg.connect(relay.address) as flaky:
        relay.should_cut = once(lambda: client.tables() != before)
        flaky.load(name, {"x": [2]}, mode=mode)
    assert relay.cuts == 1
    assert rows(client.query(f"select sum(x) from {name}")) == [(total,)]


def test_a_client_outlives_a_restart(serve):
    server = serve()
    with (
        gpuagg.connect(server.address, max_attempts=100) as patient,
        gpuagg.connect(server.address, max_attempts=2) as hasty,
        ThreadPoolExecutor() as pool,
    ):
        patient.load("t", {"x": [1]})
        server.kill()
        answer = pool.submit(patient.query, SUM, {"x": [1, 2]})
        with pytest.raises(gpuagg.UnavailableError, match=server.address):
            hasty.tables()
        with pytest.raises(ConnectionError):
            gpuagg.connect(server.address)
        server.start()
        assert rows(answer.result()) == [(3,)]
        with pytest.raises(gpuagg.TableNotFoundError):
            patient.query(SUM)


def test_a_busy_server_is_asked_again(serve):
    server = serve("--max-streams=1")
    is_held, may_end = threading.Event(), threading.Event()

    def slow_rows():
        yield from [LONG] * 3
        is_held.set()
        may_end.wait()

    with (
        gpuagg.connect(server.address) as holder,
        gpuagg.connect(server.address, max_attempts=100) as patient,
        ThreadPoolExecutor() as pool,
    ):
        patient.tables()
        load = pool.submit(holder.load, "t", slow_rows())
        try:
            is_held.wait()
            answer = pool.submit(patient.query, SUM, {"x": [1, 2]})
            with pytest.raises(gpuagg.LimitError) as caught:
                patient.tables(timeout=0.5)
            assert caught.value.is_transient and not answer.done()
        finally:
            may_end.set()
        assert load.result().rows == 3 * len(LONG)
        assert rows(answer.result()) == [(3,)]


def test_a_server_that_hangs(serve):
    server = serve()

    async def awaited():
        async with gpuagg.connect_async(server.address) as client:
            await client.query(SUM, {"x": [1]})
            server.freeze()
            for data in ({"x": [1]}, LONG):
                with pytest.raises(gpuagg.DeadlineError):
                    await client.query(SUM, data, timeout=0.1)

    with gpuagg.connect(server.address) as client, ThreadPoolExecutor() as pool:
        client.query(SUM, {"x": [1]})
        asyncio.run(awaited())
        for data in ({"x": [1]}, [LONG] * 9):
            with pytest.raises(TimeoutError):
                client.query(SUM, data, timeout=0.1)
        server.process.send_signal(signal.SIGCONT)
        assert rows(client.query(SUM, {"x": [7]})) == [(7,)]

        server.freeze()
        waiting = [pool.submit(client.query, SUM, data) for data in ({"x": [1]}, [LONG] * 9)]
        client.close()
        for call in waiting:
            assert "closed" in str(call.exception())
