"""The table and the eight panels of `gpuagg bench tenants`, for DuckDB.

They follow events.h, panels.cc and panel_query.cc in client/cli/bench/tenants.
"""

import random
from collections.abc import Callable
from datetime import datetime, timedelta

START = datetime.fromisoformat("2025-01-01")
START_MICROSECONDS = 20_089 * 86_400_000_000
YEAR_MICROSECONDS = 365 * 86_400_000_000
TENANTS = 5000
PAGES = 1_000_000
COUNTRIES = """US IN DE GB BR FR JP CA AU ES IT MX NL KR ID PL SE TR CH AR BE NO AT DK ZA IE SG FI
               PT NZ CZ IL CL RO VN TH NG GR HU KE"""
STATUSES = "paid pending failed refunded cancelled"
SECTIONS = "blog docs shop help news forum account products Downloads reviews gallery collections"
TOPICS = """garden tools summer winter kitchen travel camera coffee guide sale Berlin Tokyo running
            shoes laptop repair recipe family music outdoor office chair budget premium review setup
            USB cable vintage lighting water bottle"""

ORDER_OF_LAYOUT = {"tenant": "tenant, ts", "time": "ts"}

SAMPLE = """select status, count(*), count(*) filter (where ts < '2025-03-01'), sum(person),
              sum(product), sum(length(page)), count(*) filter (where country = 'DE'), sum(amount),
              sum(latency_ms), sum(rating), sum(discount) from events where tenant = 2 group by 1"""
PANELS = {
    "totals": "select count(*), sum(amount), avg(amount) {rows}",
    "by-day": "select date_trunc('day', ts), count(*), sum(amount) {rows} group by 1 order by 1",
    "by-country": "select country, count(*), sum(amount) {rows} and status = '{status}' "
    "group by 1 order by 2 desc",
    "top-products": "select product, sum(amount) {rows} group by 1 order by 2 desc limit 10",
    "people": "select count(distinct person) {rows}",
    "p95": "select percentile_cont(0.95) within group (order by latency_ms) {rows}",
    "top-pages": "select page, count(*) {rows} and page like '%{part}%' "
    "group by 1 order by 2 desc limit 10",
    "latest": "select ts, person, page, status, amount {rows} order by ts desc limit 20",
}


def table(rows: int, layout: str, bits: Callable[[int], str]) -> str:
    """Gives the query that makes the table. `bits` gives SQL for a column of random 32 bits."""

    def below(count: int, index: int) -> str:
        return f"(({bits(index)} * {count}::ubigint) >> 32)::bigint"

    def popular(count: int, index: int) -> str:
        width = count.bit_length() - 2
        shift = f"greatest({below(2 * width, index + 1)} - {width} + 1, 0)"
        return f"(1 + ({below(count, index)} >> {shift})) * 2654435761 % {count}"

    def entry(words: str, index: str) -> str:
        return f"{words.split()}[1 + {index}]"

    step = YEAR_MICROSECONDS // rows
    status = " + ".join(f"(percent >= {end})::int" for end in (70, 85, 93, 98))
    return f"""
        select tenant, ts, person, product,
          '/' || {entry(SECTIONS, "page % 12")} || '/' || {entry(TOPICS, "page // 12 % 32")}
            || '-' || {entry(TOPICS, "page // 384 % 32")} || '/' || page as page,
          {entry(COUNTRIES, "(country * country * 40 >> 32)")} as country,
          {entry(STATUSES, status)} as status,
          (amount * 0.01)::decimal(12, 2) as amount, latency_ms,
          case when rating <= 5 then rating::int2 end as rating,
          case when discount < 5000 then (discount * 0.01)::decimal(12, 2) end as discount
        from (select floor(pow({TENANTS}, {bits(1)}::double / {2**32}::double))::int as tenant,
                make_timestamp({START_MICROSECONDS} + id * {step} + {below(min(step, 2**30), 0)})
                  as ts,
                ({popular(100_000, 2)})::int as product, {popular(4_000_000, 4)} as person,
                {popular(PAGES, 6)} as page, {below(2**16, 8)} as country,
                {below(100, 9)} as percent,
                1 + ({below(1_000_000, 10)} >> {below(8, 11)}) as amount,
                ({below(2**30, 12)} >> {below(8, 13)})::double / 100000::double as latency_ms,
                1 + {below(16, 14)} as rating, {below(12_500, 15)} as discount
              from ids order by {ORDER_OF_LAYOUT[layout]})"""


def part_of_page(source: random.Random) -> str:
    page, length, topics = source.randrange(PAGES), source.randint(3, 8), TOPICS.split()
    path = f"/{SECTIONS.split()[page % 12]}/{topics[page // 12 % 32]}-{topics[page // 384 % 32]}"
    path += f"/{page}"
    first = source.randint(0, len(path) - length)
    return path[first : first + length]


def draw_query(panels: list[str], source: random.Random) -> str:
    start = START + timedelta(days=335 * source.random())
    return PANELS[source.choice(panels)].format(
        rows=f"from events where tenant = {int(TENANTS ** source.random())} "
        f"and ts >= '{start}' and ts < '{start + timedelta(days=30)}'",
        status=source.choice(STATUSES.split()),
        part=part_of_page(source),
    )
