"""Time what a user waits for first: help, reading an ASCII frame, and `upsample` before and after it has compiled."""

import argparse
import contextlib
import tempfile
from pathlib import Path

import plyfile
from harness import COMMAND, process, race, row, table
from races import python

import pointcolor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frame", type=lambda name: Path(name).resolve(), help="an ASCII PLY frame")
    frame = parser.parse_args().frame
    table("Work", "Peer or floor", "Its s", "Our s")

    def show(name: str, rival: str, seconds: list[float]) -> None:
        row(name, rival, *(f"{one:.2f}" for one in seconds))

    show("`--help`", "Starting Python", race(lambda: process(*python("")), lambda: process(COMMAND, "--help")))
    show(
        "`read`, ASCII", "plyfile", race(lambda: plyfile.PlyData.read(frame), lambda: pointcolor.read(frame), rounds=3)
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        cloud = pointcolor.read(frame)
        pointcolor.write("binary.ply", pointcolor.Cloud(cloud.xyz, cloud.rgb))
        process(COMMAND, "downsample", "binary.ply", "--ratio=4", "-o", "low.ply")
        upsample = "env", "POINTCOLOR_CACHE=cache", COMMAND, "upsample", "low.ply", "binary.ply", "-o", "out.ply"
        row("The first `upsample`, binary, at 4x", "", "", f"{process(*upsample)[0]:.1f}")
        show(
            "A later one",
            "Importing PyTorch",
            race(lambda: process(*python("import torch")), lambda: process(*upsample)),
        )


if __name__ == "__main__":
    main()
