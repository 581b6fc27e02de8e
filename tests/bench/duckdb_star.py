"""The tables and the 13 queries of `gpuagg bench star`, for DuckDB.

They follow sales.cc, star_shapes.cc and star_query.cc in client/cli/bench/star, down to the
literals, so both systems run the same texts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

VARIANTS = 32
DAYS = 2557


class RandomColumns(Protocol):
    def below(self, count: int, index: int, row: str = "id") -> str:
        """Gives SQL for a random number from 0 to count - 1 for each row."""

    def draw(self, count: int, index: int, row: int) -> int:
        """Gives that number for one row."""


def tables(rows: int, random: RandomColumns) -> dict[str, str]:
    """Gives the query that makes each table. The table `ids` has a row for each sale."""
    customers, suppliers = max(rows // 200, 1), max(rows // 3000, 1)
    parts = 200_000 * (rows // 6_000_000).bit_length() or max(rows // 30, 1)

    def coded(count: int, code_count: int, index: int) -> str:
        return f"""(select (id + 1)::int as id, {random.below(code_count, index)} as code
                    from range({count}) as ids(id))"""

    places = """select id, printf('region-%d', code // 50) as region,
                  printf('nation-%02d', code // 10) as nation, printf('city-%03d', code) as city"""
    day_id = "(year(day) * 10000 + month(day) * 100 + day(day))::int"
    return {
        "days": f"""
            select {day_id} as id, year(day)::int as year,
              (year(day) * 100 + month(day))::int as month_number,
              strftime(day, '%Y-%m') as month_name, ((dayofyear(day) - 1) // 7 + 1)::int as week
            from (select date '2016-01-01' + range::int as day from range({DAYS}))""",
        "customers": f"{places} from {coded(customers, 250, 7)}",
        "suppliers": f"{places} from {coded(suppliers, 250, 8)}",
        "parts": f"""
            select id, printf('maker-%d', code // 200) as maker,
              printf('category-%02d', code // 40) as category, printf('brand-%03d', code) as brand
            from {coded(parts, 1000, 9)}""",
        "sales": f"""
            select {day_id} as day_id, customer_id, supplier_id, part_id, quantity, discount,
              quantity * unit_price as price,
              quantity * unit_price * (100 - discount) // 100 as revenue,
              unit_price * 6 // 10 as cost
            from (select date '2016-01-01' + {random.below(DAYS, 0, "(id // 4)")} as day,
                    1 + {random.below(customers, 1, "(id // 4)")} as customer_id,
                    1 + {random.below(suppliers, 2)} as supplier_id,
                    1 + {random.below(parts, 3)} as part_id,
                    1 + {random.below(50, 4)} as quantity, {random.below(11, 5)} as discount,
                    90000 + {random.below(120_000, 6)} as unit_price
                  from ids)""",
    }


# For each column that is filtered, the number of its codes and the literal of a code.
ATTRIBUTES: dict[str, tuple[int, Callable[[int], object]]] = {
    "year": (7, lambda code: 2016 + code),
    "month_number": (84, lambda code: (2016 + code // 12) * 100 + code % 12 + 1),
    "month_name": (84, lambda code: f"'{2016 + code // 12}-{code % 12 + 1:02}'"),
    "week": (52, lambda code: 1 + code),
    "region": (5, "'region-{}'".format),
    "nation": (25, "'nation-{:02}'".format),
    "city": (250, "'city-{:03}'".format),
    "maker": (5, "'maker-{}'".format),
    "category": (25, "'category-{:02}'".format),
    "brand": (1000, "'brand-{:03}'".format),
    "quantity": (50, lambda code: 1 + code),
    "discount": (11, lambda code: code),
}

FLIGHTS = {
    "1": "select sum(f.price * f.discount) from sales f join days d on d.id = f.day_id "
    "where {filters}",
    "2": "select {keys}, sum(f.revenue) from sales f join days d on d.id = f.day_id "
    "join parts p on p.id = f.part_id join suppliers s on s.id = f.supplier_id "
    "where {filters} group by {keys} order by {keys}",
    "3": "select {keys}, sum(f.revenue) as total from customers c, suppliers s, days d, sales f "
    "where c.id = f.customer_id and s.id = f.supplier_id and d.id = f.day_id and {filters} "
    "group by {keys} order by 1, total desc, 2, 3",
    "4": "select {keys}, sum(f.revenue - f.cost) from sales f join days d on d.id = f.day_id "
    "join customers c on c.id = f.customer_id join suppliers s on s.id = f.supplier_id "
    "join parts p on p.id = f.part_id where {filters} group by {keys} order by {keys}",
}


@dataclass(frozen=True)
class Shape:
    # How many consecutive codes to keep of each column.
    widths: dict[str, int]
    keys: str = ""


BY_BRAND = "d.year, p.brand"
BY_CITIES = "d.year, c.city, s.city"
SHAPES = {
    "1_1": Shape({"d.year": 1, "f.discount": 3, "f.quantity": 24}),
    "1_2": Shape({"d.month_number": 1, "f.discount": 3, "f.quantity": 10}),
    "1_3": Shape({"d.week": 1, "d.year": 1, "f.discount": 3, "f.quantity": 10}),
    "2_1": Shape({"p.category": 1, "s.region": 1}, BY_BRAND),
    "2_2": Shape({"p.brand": 8, "s.region": 1}, BY_BRAND),
    "2_3": Shape({"p.brand": 1, "s.region": 1}, BY_BRAND),
    "3_1": Shape({"c.region": 1, "s.region": 1, "d.year": 6}, "d.year, c.nation, s.nation"),
    "3_2": Shape({"c.nation": 1, "s.nation": 1, "d.year": 6}, BY_CITIES),
    "3_3": Shape({"c.city": 2, "s.city": 2, "d.year": 6}, BY_CITIES),
    "3_4": Shape({"c.city": 2, "s.city": 2, "d.month_name": 1}, BY_CITIES),
    "4_1": Shape({"c.region": 1, "s.region": 1, "p.maker": 2}, "d.year, c.nation"),
    "4_2": Shape(
        {"c.region": 1, "s.region": 1, "d.year": 2, "p.maker": 2}, "d.year, s.nation, p.category"
    ),
    "4_3": Shape(
        {"c.region": 1, "s.nation": 1, "d.year": 2, "p.category": 1}, "d.year, s.city, p.brand"
    ),
}


def query(name: str, variant: int, random: RandomColumns) -> str:
    conditions = []
    for index, (column, width) in enumerate(SHAPES[name].widths.items()):
        code_count, literal = ATTRIBUTES[column[2:]]
        first = random.draw(code_count - width + 1, 10 + index, variant % VARIANTS)
        form = {1: "{0} = {1}", 2: "({0} = {1} or {0} = {2})"}.get(width, "{0} between {1} and {2}")
        conditions.append(form.format(column, literal(first), literal(first + width - 1)))
    return FLIGHTS[name[0]].format(keys=SHAPES[name].keys, filters=" and ".join(conditions))
