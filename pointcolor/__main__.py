"""The `pointcolor` process."""

import gc

from common.process import tune
from pointcolor.cli import main


def run() -> int:
    tune()
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
