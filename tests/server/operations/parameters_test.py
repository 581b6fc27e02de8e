"""Numbers that are sent as text, for a parameter that the plan reads as a numeric."""

import unittest
from decimal import Decimal
from typing import Any

from serving import ServingCase, coded_texts
from streams import batch

INVALID_ARGUMENT, OUT_OF_RANGE = 3, 11


class NumericTextTest(ServingCase):
    def setUp(self) -> None:
        self.start()

    def ask(self, sql: str, count: int, parameter: dict[str, Any]) -> Any:
        calls = {"count": count, "parameters": [parameter]}
        reply = self.ask_unary(
            sql=sql, batch=batch(1), calls=calls, result_form="RESULT_FORM_LISTS"
        )
        self.assertEqual(reply.error.message, "")
        return reply

    def expect_failures(self, values: list[str], failures: dict[int, tuple[int, str]]) -> None:
        """Every other call gets its own number back, in a list and in a dictionary."""
        listed = {"type": "TEXT", "list": {"texts": values * 2}}
        for parameter in (listed, coded_texts(values, 2)):
            reply = self.ask(
                "select max(case when x = 1 then $1 else null::numeric end) from t",
                2 * len(values),
                parameter,
            )
            errors = {failed.call_index: failed.error for failed in reply.call_errors}
            self.assertEqual(set(errors), {i + n for i in failures for n in (0, len(values))})
            for call, error in errors.items():
                code, cause = failures[call % len(values)]
                self.assertEqual(error.code, code, error)
                self.assertIn(cause, error.message)
            self.assertEqual(
                [*map(Decimal, reply.result.columns[0].list.texts)],
                [Decimal(text) for call, text in enumerate(values * 2) if call not in errors],
            )

    def test_a_number_of_more_than_38_digits_fails_alone(self) -> None:
        too_long = (OUT_OF_RANGE, "needs more than 38 digits")
        self.expect_failures(
            ["1.5", "1." + "0" * 38 + "1", "1e-39", "9" * 39, "x", "2"],
            {1: too_long, 2: too_long, 3: too_long, 4: (INVALID_ARGUMENT, "invalid input")},
        )

    def test_a_number_that_cannot_share_a_scale_with_most_fails_alone(self) -> None:
        apart = (OUT_OF_RANGE, "a request of its own")
        self.expect_failures(["1e-38", "12.5", "100", "0.25"], {0: apart})
        self.expect_failures(["9" * 38, "12.5", "0.25"], {0: apart})
        self.expect_failures(["1e-30", "2e-30", "1e20"], {2: apart})

    def test_numbers_that_fit_together_keep_every_digit(self) -> None:
        self.expect_failures(["9" * 20, "-0." + "9" * 18, "0"], {})
        self.expect_failures(["1e-38", "0." + "9" * 38, "0"], {})

    def test_a_number_that_shapes_the_plan(self) -> None:
        sql = "select round(max(x) / 8.0, ($1 + 0.5)::int) from t"
        reply = self.ask(sql, 1, {"type": "TEXT", "list": {"texts": ["1.5"]}})
        self.assertEqual(reply.result.columns[0].list.texts, ["0.13"])


if __name__ == "__main__":
    unittest.main()
