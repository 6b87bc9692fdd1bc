"""One 3x3x3 sparse convolution, against the reference: gather, matmul and scatter, on pairs listed beforehand."""

from functools import partial

import torch
from harness import race, scan

from common.ops.backends import use_backend
from common.ops.conv import conv
from common.ops.neighbor_table import Voxels
from common.ops.voxelize import voxelize


def measure(voxels: Voxels, channels: int) -> str:
    table = voxels.neighbors()
    x, weight = torch.randn(len(table), channels).requires_grad_(), torch.randn(27, channels, channels).requires_grad_()
    upstream = torch.randn_like(x)
    layers = [use_backend(name)(partial(conv, x, voxels, weight)) for name in ("reference", "numba")]
    with torch.no_grad():
        torch.testing.assert_close(layers[1](), layers[0](), atol=1e-3, rtol=1e-3)
        forward = race(*layers)
    both = race(*(lambda layer=layer: torch.autograd.grad(layer(), (x, weight), upstream) for layer in layers))
    cells = (f"{1e3 * peer:.1f} | {1e3 * ours:.1f} | {peer / ours:.1f}x" for peer, ours in (forward, both))
    return f"| {len(table):,} | {channels} | {' | '.join(cells)} |"


def main() -> None:
    print("| Voxels | Channels | Forward, peer ms | Ours | Speed | With backward, peer ms | Ours | Speed |")
    print("|---" * 8 + "|")
    for points in (67_000, 645_000):
        coords, _ = voxelize([torch.from_numpy(scan(points)[0])], (0, 0, 0), 2)
        voxels = Voxels(coords, torch.tensor([0, len(coords)]), {})
        for channels in (16, 32, 64):
            print(measure(voxels, channels), flush=True)


if __name__ == "__main__":
    main()
