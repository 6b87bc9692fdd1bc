"""One 3x3x3 sparse convolution, against PyTorch's gather, matmul and scatter."""

from functools import partial

import torch
from harness import race, scan
from torch import Tensor

from common.ops.conv import conv
from common.ops.neighbor_table import neighbor_table
from common.ops.voxelize import voxelize


def gather_matmul_scatter(x: Tensor, pairs: dict[int, tuple[Tensor, Tensor]], weight: Tensor) -> Tensor:
    """The peer. Its lists of pairs are made beforehand, and not timed."""
    out = x @ weight[13]
    for offset, (sources, targets) in pairs.items():
        out.index_add_(0, targets, x.index_select(0, sources) @ weight[offset])
    return out


def measure(table: Tensor, channels: int) -> str:
    targets = {k: (column >= 0).nonzero()[:, 0] for k, column in enumerate(table.T) if k != 13}
    pairs = {k: (table[rows, k].long(), rows) for k, rows in targets.items()}
    x, weight = torch.randn(len(table), channels).requires_grad_(), torch.randn(27, channels, channels).requires_grad_()
    upstream = torch.randn_like(x)
    layers = partial(gather_matmul_scatter, x, pairs, weight), partial(conv, x, table, weight)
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
        table = neighbor_table(coords, torch.tensor([0, len(coords)]))
        for channels in (16, 32, 64):
            print(measure(table, channels), flush=True)


if __name__ == "__main__":
    main()
