"""Files as several tables."""

import unittest
from pathlib import Path

from cli_case import CliCase

JOIN = "select name, sum(units) from sales s join shops on shops.id = s.shop group by 1 order by 1"


class SeveralTables(CliCase):
    def setUp(self) -> None:
        Path("may.csv").write_text("shop,units\n1,2\n2,3\n")
        Path("june.csv").write_text("shop,units\n1,5\n9,7\n")
        Path("shops.csv").write_text("id,name\n1,Oslo\n2,Rome\n")

    def test_named_files_are_joined_and_leave_the_servers_tables_alone(self) -> None:
        self.gpuagg("load", "shops", "-", text="id,name\n1,Bern\n")
        tables = ["--table=sales=may.csv", "--table=sales=june.csv", "--table=shops=shops.csv"]
        self.gives(self.gpuagg("query", JOIN, *tables), "Oslo,7\nRome,3")
        self.gives(self.gpuagg("query", "select name from shops"), "Bern")

    def test_a_file_joins_a_resident_table(self) -> None:
        self.gpuagg("load", "shops", "shops.csv")
        self.gives(self.gpuagg("query", JOIN, "may.csv", "june.csv"), "Oslo,7\nRome,3")

    def test_a_subquery_reads_the_files_again(self) -> None:
        sql = "select units from t where units > (select avg(units) from t) order by 1"
        self.gives(self.gpuagg("query", sql, "may.csv", "june.csv"), "5\n7")

    def test_a_type_names_its_table(self) -> None:
        query = ["query", "select max(length(id)) from shops", "--table=shops=shops.csv"]
        self.gives(self.gpuagg(*query, "--type=shops.id=text"), "1")
        self.assertIn("takes TABLE.COLUMN=TYPE", self.gpuagg(*query, "--type=id=text").errors)

    def test_a_table_needs_a_name(self) -> None:
        outcome = self.gpuagg("query", JOIN, "--table=shops.csv")
        self.assertIn("--table takes NAME=FILE, and not shops.csv", outcome.errors)


if __name__ == "__main__":
    unittest.main()
