"""python -m gpuagg: the gpuagg command, for Parquet and Arrow files."""

import sys

from gpuagg._cli.main import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
