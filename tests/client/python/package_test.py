"""The package installs and runs away from the checkout, with only what it declares."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from servers import CHECKOUT

CHECK = """
import asyncio, importlib.resources, gpuagg, gpuagg.spark, pyarrow, pyarrow.parquet
assert importlib.resources.files("gpuagg").joinpath("py.typed").is_file()
table = pyarrow.table({"x": [0.1] * 10})
pyarrow.parquet.write_table(table, "rows.parquet")
with gpuagg.connect() as client:
    print(client.query_many("select sum(x * $1) from t", table, [(1,), (2,)])["sum"].to_pylist())
"""


def run(*words):
    return subprocess.check_output(words, text=True)


def check_installed():
    assert run("venv/bin/python", "-c", CHECK) == "[1.0, 2.0]\n"
    command = ["venv/bin/python", "-m", "gpuagg", "query", "select sum(x) from t", "rows.parquet"]
    assert run(*command) == "sum\n1\n"


def test_from_a_wheel_and_from_a_git_url(server, monkeypatch):
    monkeypatch.setenv("GPUAGG_SERVER", server.address)
    monkeypatch.setenv("PIP_CONSTRAINT", str(Path(__file__).with_name("requirements.txt")))
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    # A repository of its own has the files as they are now, committed or not.
    for folder in ("client/python", "proto"):
        shutil.copytree(CHECKOUT / folder, f"source/{folder}")
    git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ("init -q", "add .", "commit -q --no-gpg-sign -m source"):
        run(*git, *words.split())
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    in_venv = [*pip, "--python=venv/bin/python"]

    # By way of a source distribution, which must carry the .proto files.
    build = [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", Path.cwd()]
    subprocess.run(build, cwd="source/client/python", check=True)
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", *Path().glob("*.tar.gz"))
    run(*in_venv, "install", "--no-compile", *Path().glob("*.whl"))
    check_installed()

    run(*in_venv, "uninstall", "--yes", "gpuagg")
    run(*in_venv, "install", f"git+{Path('source').resolve().as_uri()}#subdirectory=client/python")
    shutil.rmtree("source")
    check_installed()
