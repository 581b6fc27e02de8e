"""The asyncio client."""

import asyncio
import inspect
import threading

import pyarrow as pa
import pytest

import gpuagg
from gpuagg import _api
from gpuagg._stream import Stream
from servers import rows

SUM = "select sum(x) from t"


def run(server, work, **options):
    async def connected():
        async with gpuagg.connect_async(server.address, **options) as client:
            return await work(client)

    return asyncio.run(connected())


def test_both_clients_have_the_same_methods_and_arguments():
    def signatures(kind):
        methods = inspect.getmembers(kind, inspect.isfunction)
        return {name: inspect.signature(method) for name, method in methods if name[0] != "_"}

    assert signatures(gpuagg.AsyncClient) == signatures(gpuagg.Client)


def test_every_method(server):
    async def work(client):
        assert (await client.load("awaited", {"x": [1, 2]})).rows == 2
        assert "awaited" in [table.name for table in await client.tables()]
        sql = "select sum(x) from awaited where x >= $1"
        assert (await client.describe(sql)).parameters == ["int8"]
        assert rows(await client.query(sql, params=[2])) == [(2,)]
        assert rows(await client.query_many(sql, params=[(1,), (2,)])) == [(0, 3), (1, 2)]
        await client.drop("awaited")
        with pytest.raises(gpuagg.TableNotFoundError):
            await client.query(sql, params=[2])

    run(server, work)


def test_concurrent_calls_share_messages_and_launches_and_fail_alone(server, monkeypatch):
    sizes, executions = [], []
    messages = Stream._messages

    def watched(stream):
        for message in messages(stream):
            sizes.append(len(_api.AggregateManyRequest.FromString(message).requests))
            yield message

    async def work(client):
        calls = [client.query("select sum(6000 / x) from t", {"x": [i % 100]}) for i in range(3000)]
        calls.append(client.query(SUM, {"x": pa.array([10**40], pa.decimal256(50))}))
        calls.append(client.query("select nope from t", {"x": [1]}))
        return await asyncio.gather(*calls, return_exceptions=True)

    monkeypatch.setattr(Stream, "_messages", watched)
    *outcomes, too_large, misspelt = run(server, work, on_execution=executions.append)
    for i, outcome in enumerate(outcomes):
        if i % 100:
            assert rows(outcome) == [(6000 // (i % 100),)]
        else:
            assert "division by zero" in str(outcome)
    assert isinstance(too_large, gpuagg.DataError) and isinstance(misspelt, gpuagg.QueryError)
    assert sum(sizes) == 3000 and len(sizes) < 30
    assert max(execution.requests_in_launch for execution in executions) > 1


def test_a_slow_input_blocks_nothing_and_a_cancelled_load_changes_nothing(server):
    is_reading, may_end, has_ended = threading.Event(), threading.Event(), threading.Event()

    def slow_rows():
        try:
            yield {"x": pa.arange(0, 2_000_000)}
            is_reading.set()
            may_end.wait()
        finally:
            has_ended.set()

    async def work(client):
        await client.load("awaited", {"x": [1]})
        load = asyncio.create_task(client.load("awaited", slow_rows()))
        await asyncio.to_thread(is_reading.wait)
        assert rows(await client.query(SUM, {"x": [5]})) == [(5,)]
        load.cancel()
        with pytest.raises(asyncio.CancelledError):
            await load
        may_end.set()
        await asyncio.to_thread(has_ended.wait)
        assert rows(await client.query("select x from awaited")) == [(1,)]

    run(server, work)


def test_cancelling_some_calls_leaves_the_rest(server):
    async def work(client):
        tasks = [asyncio.create_task(client.query(SUM, {"x": [i]})) for i in range(600)]
        for turn in range(3):
            await asyncio.sleep(0)
            for task in tasks[turn::4]:
                task.cancel()
        return await asyncio.gather(*tasks[3::4])

    assert [rows(result)[0][0] for result in run(server, work)] == list(range(3, 600, 4))


def test_a_client_serves_one_loop_after_another(server):
    client = gpuagg.connect_async(server.address)
    for i in range(3):
        assert rows(asyncio.run(client.query(SUM, {"x": [i]}))) == [(i,)]
    asyncio.run(client.close())
    with pytest.raises(gpuagg.Error, match="closed"):
        asyncio.run(client.query(SUM, {"x": [1]}))
