"""Upsample a long sequence from files to files: the sustained rate, each frame's latency, and the memory.

Ten frames are made from one cloud by sliding a part of it, and are linked as often as needed.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import task

import pointcolor
from common.process import tune
from pointcolor.sequence import Frame, upsample_frames

_DISTINCT = 10


def film(cloud: pointcolor.Cloud, ratio: int, folder: Path) -> None:
    upper = cloud.xyz[:, 1] > np.median(cloud.xyz[:, 1])
    for number in range(_DISTINCT):
        low, rgb, xyz = task(cloud.xyz + upper[:, None] * [3 * number, 0, 0], cloud.rgb, ratio)
        pointcolor.write(folder / f"low{number}.ply", pointcolor.Cloud(low, rgb))
        pointcolor.write(folder / f"dense{number}.ply", pointcolor.Cloud(xyz))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a voxelized colored cloud")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--ratio", type=int, default=4)
    options = parser.parse_args()
    tune()
    upsampler = pointcolor.Upsampler()

    def color(low: pointcolor.Cloud, dense: pointcolor.Cloud, earlier: Any) -> tuple[pointcolor.Cloud, Any]:
        rgb, reading = upsampler.explain(low.xyz, low.rgb, dense.xyz, earlier=earlier)
        return dense.with_rgb(rgb), reading

    with tempfile.TemporaryDirectory() as folder:
        film(pointcolor.read(options.file), options.ratio, Path(folder))
        frames = [
            Frame(*(Path(folder, f"{name}{number % _DISTINCT}.ply") for name in ("low", "dense", "out")))
            for number in range(options.frames)
        ]
        list(upsample_frames(frames[:1], color))  # loads the kernels
        start, peaks = time.perf_counter(), []
        for frame in upsample_frames(frames, color):
            assert not frame.error, frame.error
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
        rate = len(frames) / (time.perf_counter() - start)
    middle, worst = np.percentile([1e3 * frame.seconds for frame in frames], [50, 99])
    print("| Ratio | Frames a second | Latency, ms: median | 99th percentile | Peak GB: after a tenth | at the end |")
    print("|---" * 6 + "|")
    early, late = peaks[len(peaks) // 10], peaks[-1]
    print(f"| {options.ratio} | {rate:.1f} | {middle:.0f} | {worst:.0f} | {early:.2f} | {late:.2f} |")


if __name__ == "__main__":
    main()
