"""The `pointcolor` process."""

import gc

from pointcolor.cli import main
from pointcolor.process import tune


def run() -> int:
    tune()
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
