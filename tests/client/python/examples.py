"""Runs the examples in docs/python.md."""

import doctest
import re

from servers import CHECKOUT


def blocks(language, is_about_spark):
    rest, _, spark = (CHECKOUT / "docs/python.md").read_text().partition("\n## Spark\n")
    found = re.findall(
        rf"^```{language}\n(.*?)^```", spark if is_about_spark else rest, re.S | re.M
    )
    assert found
    return found


def run_python_examples(names, *, is_about_spark):
    text = "\n".join(blocks("pycon", is_about_spark))
    test = doctest.DocTestParser().get_doctest(text, {}, "python.md", None, None)
    test.globs = names
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False)
    assert outcome.attempted and not outcome.failed
