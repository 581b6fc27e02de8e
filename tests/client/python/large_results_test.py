"""Selections, sorts and groups with too many rows for one part, beside DuckDB's answers."""

import duckdb
import pyarrow as pa
import pytest

import gpuagg
from servers import Server

ROWS = 140_001
TABLE = f"""
    select i as id, (hash(i) % 100)::int2 as small, (hash(i, 1) % 100000)::int as many,
      case when hash(i, 2) % 5 > 0
        then ((hash(i, 3) % 2001)::int8 - 1000) * 1000000007
      end as big,
      case hash(i, 4) % 50 when 0 then null when 1 then '-inf'::float8
        else (hash(i, 5) % 9999)::int / 8 - 600 end as f,
      ((hash(i, 6) % 999)::int / 4)::float4 as r,
      case when hash(i, 7) % 9 > 0 then hash(i, 8) % 2 = 0 end as b,
      date '2020-01-01' + (hash(i, 9) % 500)::int as d,
      (((hash(i, 10) % 20001)::int - 10000) * 0.01)::decimal(12, 2) as m,
      case when hash(i, 11) % 7 > 0
        then (((hash(i, 12) % 5001)::hugeint - 2500) * 10000000000000000000001)::decimal(30, 0)
      end as wide,
      case when hash(i, 13) % 11 > 0
        then repeat('https://€/', (hash(i, 14) % 3)::int)
          || repeat((hash(i, 15) % 300)::text, (i % 3)::int)
      end as t,
      repeat('x', 300 * (hash(i, 16) % 2)::int) || hash(i, 17) % 40 as long
    from range({ROWS}) t(i)"""
SERVERS = {
    "plain": [],
    "teams": ["--tuning=gpu", "--chunk-rows=30011"],
    "halves": ["--sub-devices=2", "--chunk-rows=30011", "--pool-bytes=2M"],
    "cramped": ["--arena-bytes=256K", "--specialize=never"],
}
SELECTIONS = [
    "select * exclude (long) from t",
    "select id, big, f, b, t, wide from t where small < 10",
    "select id from t where many = 77",
    "select id, t from t where small > 100",
    # The rows that pass come in clusters, which outgrow the room that earlier ones needed.
    "select id, big, m from t where id % 65536 > 60000 or id % 5000 = 0",
    "select 7 from t where b",
    "select id, upper(t), m * small, wide + many, case when b then t else 'none' end from t",
    "select id, sqrt(many), many::text from t where small < 50",
    "select id, t from t where b limit 50000 offset 9",
    "select id, t from t limit 5 offset 139000",
    "select id from t where id > 100000 limit 3",
]
# The server sorts by the key alone, and DuckDB is told that ties keep their order.
ORDERS = [
    "many",
    "big desc",
    "f nulls first, b desc nulls last",
    "r desc, d, m desc",
    "wide desc nulls last",
    "t",
    "t desc, small",
    "long desc, small",
    "sqrt(small), t nulls first",
]


@pytest.fixture(scope="module")
def peer():
    database = duckdb.connect(config={"default_null_order": "nulls_last_on_asc_first_on_desc"})
    database.execute(f"create table t as {TABLE}")
    return database


@pytest.fixture(scope="module", params=SERVERS)
def loaded(request, peer):
    own = Server("127.0.0.1:0", "--mask-scratch", *SERVERS[request.param])
    with gpuagg.connect(own.address) as client:
        client.load("t", peer.table("t"))
        yield client
    own.kill()


@pytest.fixture(scope="module")
def sorter(client, peer):
    client.load("sorted", peer.table("t"))
    yield client
    client.drop("sorted")


def assert_same(ours, peer, sql):
    theirs = peer.sql(sql).to_arrow_table()
    ours.validate(full=True)
    assert ours.shape == theirs.shape
    for our, their in zip(ours.columns, theirs.columns, strict=True):
        assert our.equals(their.cast(our.type))


@pytest.mark.parametrize("sql", SELECTIONS)
def test_a_selection_keeps_its_rows_in_order(loaded, peer, sql):
    sql = sql.replace("* exclude (long)", ", ".join(peer.table("t").columns[:-1]))
    assert_same(loaded.query(sql), peer, sql)


def test_a_selection_of_batches_or_of_several_calls_is_returned_whole(loaded, peer):
    sql = "select id, b, upper(t), big from t where small < 60"
    assert_same(loaded.query(sql, peer.table("t").to_arrow_table()), peer, sql)
    both = loaded.query_many(sql, row_counts=[70_003, ROWS - 70_003])
    assert_same(both.drop_columns("call_index"), peer, sql)


def test_an_error_in_a_late_row_voids_the_parts_before_it(loaded):
    for output in "1 / (id - 140000)", "sqrt(139999 - id)":
        with pytest.raises(gpuagg.DataError):
            loaded.query(f"select id, {output} from t")
        assert loaded.query(f"select id, {output} from t limit 10").num_rows == 10


@pytest.mark.parametrize("order", ORDERS)
def test_sorted_rows_that_tie_keep_their_order(sorter, peer, order):
    ours = sorter.query(f"select id, t, f from sorted order by {order}")
    assert_same(ours, peer, f"select id, t, f from t order by {order}, id")


def test_rows_are_sorted_by_a_quotient(sorter, peer):
    ours = sorter.query("select id from sorted order by m / 3 desc")
    assert_same(ours, peer, "select id from t order by m desc, id")


@pytest.mark.parametrize("window", ["limit 70000 offset 11", "limit 9"])
@pytest.mark.parametrize("order", ["big desc", "sqrt(many), upper(t)"])
def test_the_first_of_the_sorted_rows(sorter, peer, order, window):
    ours = sorter.query(f"select id, upper(t), wide from sorted order by {order} {window}")
    assert_same(ours, peer, f"select id, upper(t), wide from t order by {order}, id {window}")


@pytest.mark.parametrize("order", ["3 desc", "sum(wide), 2 desc", "avg(m)", "count(distinct d)"])
def test_sorted_groups_that_tie_are_in_key_order(sorter, peer, order):
    sql = f"select many, b, count(*), min(t) from t group by 1, 2 order by {order}"
    ours = sorter.query(sql.replace("from t", "from sorted"))
    # DuckDB's average is a float, which would tell equal ones apart.
    exact = sql.replace("avg(m)", "(sum(m) * 100)::int8 * 720720 // count(*)")
    assert_same(ours, peer, f"{exact}, 1, 2")


def test_groups_that_having_leaves_few_of_are_in_key_order(loaded, peer):
    sql = "select id * 1000003, sum(small) from t group by 1 having sum(small) < 40"
    assert_same(loaded.query(sql), peer, f"{sql} order by 1")


def test_the_limits_bound_what_is_held_and_not_what_is_sent(serve):
    rows = 1_000_000
    flags = "--max-result-bytes=1M", "--max-group-bytes=12M", "--tuning=gpu", "--mask-scratch"
    numbers = pa.table({"x": pa.array(range(rows), pa.int64())})
    with gpuagg.connect(serve(*flags).address) as client:
        client.load("t", numbers)
        assert client.query("select x, x + 1, x + 2 from t").select(["x"]).equals(numbers)
        groups = client.query("select x, count(*) as n from t group by 1")
        assert groups.select(["x"]).sort_by("x").equals(numbers)
        assert groups["n"].unique().to_pylist() == [1]
        with pytest.raises(gpuagg.LimitError, match="max_group_bytes"):
            client.query("select x from t order by x desc")


def test_long_texts_are_sent_a_few_at_a_time(serve):
    texts = pa.table({"x": pa.array(["é" * 3000, None, ""] * 23_000).dictionary_encode()})
    with gpuagg.connect(serve("--max-result-bytes=4M").address) as client:
        client.load("t", texts)
        assert client.query("select x from t")["x"].equals(texts["x"].cast(pa.string()))
