"""`colorize` as a whole process, beside laspy reading and writing the same file. Peak memory needs Linux.

The surveys are copies of one tile, laid side by side. With --photo, PDAL is timed too, if it is installed.
"""

import argparse
import math
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import laspy
import numpy as np
from harness import COMMAND, process

COPY = "import laspy, sys; laspy.read(sys.argv[1]).write(sys.argv[2])"


def survey(tile: Path, points: int, path: Path, files: bool = False) -> Path:
    """Write about so many uncolored points, as one file or as a folder with a file for each copy."""
    las = laspy.read(tile)
    las.red = las.green = las.blue = np.zeros(len(las), np.uint16)
    copies = max(1, round(points / len(las)))
    across, corners = math.ceil(math.sqrt(copies)), {name: las[name].copy() for name in "XY"}
    for group in np.split(np.arange(copies), copies if files else 1):
        target = path / f"{group[0]}.laz" if files else path
        target.parent.mkdir(exist_ok=True)
        with laspy.open(target, "w", header=las.header) as writer:
            for index in group:
                for (name, values), step in zip(corners.items(), divmod(index, across), strict=True):
                    las[name] = values + step * (np.ptp(values) + 1)
                writer.write_points(las.points)
    return path


def compare(label: str, peer: tuple, ours: tuple, output: Path, rounds: int) -> None:
    """Print a row of medians. The two take turns."""
    found = []
    for _ in range(rounds):
        shutil.rmtree(output, ignore_errors=True)  # or a folder job would have nothing left to do
        found.append((*process(*peer), *process(COMMAND, "colorize", *ours, "-o", output)))
    theirs, _, seconds, peak = map(median, zip(*found, strict=True))
    print(f"| {label} | {theirs:.1f} | {seconds:.1f} | {seconds / theirs:.2f}x | {peak:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tile", type=Path)
    parser.add_argument("--millions", type=float, nargs="*", default=[1, 10, 100])
    parser.add_argument("--photo", type=Path, help="one that covers the tile")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as name:
        source, copy, output = (Path(name, f"{stem}.laz") for stem in ("in", "copy", "out"))
        process(COMMAND, "colorize", survey(options.tile, 1, source), "-o", output)  # compiles the kernels
        print("| Job | Peer, s | Ours, s | Share of the peer's time | Peak, GB |\n" + "|---" * 5 + "|")
        if options.photo and (pdal := shutil.which("pdal")):
            peer = pdal, "translate", source, copy, "colorization", f"--filters.colorization.raster={options.photo}"
            compare("One tile, `--photo`, against PDAL", peer, (source, "--photo", options.photo), output, 3)
        for millions in options.millions:
            count = laspy.open(survey(options.tile, int(millions * 1e6), source)).header.point_count
            peer, rounds = (sys.executable, "-c", COPY, source, copy), 3 if millions < 30 else 1
            compare(f"{count / 1e6:.1f}M points", peer, (source,), output, rounds)
            if 1 < millions < 30:
                tiles = survey(options.tile, count, Path(name, f"tiles{millions}"), files=True)
                label = f"The same as {len(list(tiles.iterdir()))} tiles, `--jobs 2`"
                compare(label, peer, (tiles, "--jobs", 2), Path(name, "out"), rounds)


if __name__ == "__main__":
    main()
