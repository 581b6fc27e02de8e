"""The examples in the manual and in the package's README. Spark's are in spark_test.py."""

import os
import re
import subprocess
import sys
from pathlib import Path

from examples import blocks, run_python_examples
from servers import CHECKOUT


def test_the_manual(monkeypatch):
    names = {}
    run_python_examples(names, is_about_spark=False)
    names["client"].close()

    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for example in re.split(r"^\$ ", "".join(blocks("console", False)), flags=re.M)[1:]:
        command, _, output = example.partition("\n")
        assert subprocess.check_output(command, shell=True, text=True) == output


def test_the_readme(capsys):
    text = (CHECKOUT / "client/python/README.md").read_text()
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], {})
    assert "sum: [[1]]" in capsys.readouterr().out
