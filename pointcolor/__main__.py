"""The `pointcolor` process."""

import gc
import io
import sys

from common.process import tune
from pointcolor.cli import main


def run() -> int:
    tune()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a table's ± must not end the run in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    if "triton" not in sys.modules:  # it would report each of its unswept objects as a leak
        gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
