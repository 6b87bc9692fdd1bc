"""The paper's network on our kernels, against the same weights on torchsparse 1.4, which must be installed.

The peer is the network as torchsparse's own layers run it. Both start from the voxels, and find their neighbors.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchsparse
from harness import guided, race, row, table
from torch import Tensor
from torchsparse.nn.functional import conv3d

import pointcolor
from common.batch import Batch
from cunet_lightning.heads import paper_offsets
from cunet_lightning.network import CUNet
from cunet_lightning.presets import load_upsampler


def on_torchsparse(network: Any, batch: Batch) -> Tensor:
    members, colors, head = batch.grid.members, batch.pooled.color, network.head
    x = torchsparse.SparseTensor(colors, torch.nn.functional.pad(batch.grid.coords, (0, 1)).int())
    for index, layer in enumerate(network.trunk.convs):
        if index % 2 == 0:
            skip = x.feats
        x = conv3d(x, layer.kernel, 3, layer.bias)
        x.feats = (layer.norm(x.feats) + skip if index % 2 and index > 1 else layer.norm(x.feats)).relu_()
    hidden = head.first(torch.cat([x.feats[members.parent], members.unsort(paper_offsets(batch))], 1)).relu_()
    return colors[members.parent] + head.last(head.middle(hidden).relu_())


def on_ours(network: Any, batch: Batch) -> Tensor:
    batch.grid.plans.clear()
    return network(batch)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a voxelized colored cloud")
    parser.add_argument("--weights", help="a .pth that CU-Net's authors published")
    options = parser.parse_args()
    cloud, networks = pointcolor.read(options.file), {"Random": CUNet().eval()}
    networks |= {"Published": load_upsampler(options.weights)} if options.weights else {}
    table("Weights", "Ratio", "torchsparse, ms", "Ours, ms", "Speed", "Largest difference")
    for name, network in networks.items():
        for ratio in (2, 8):
            batch = guided(cloud.xyz, cloud.rgb, ratio)
            calls = partial(on_torchsparse, network, batch), partial(on_ours, network, batch)
            gap, (peer, ours) = (calls[0]() - calls[1]()).abs().max(), race(*calls, rounds=3)
            row(name, ratio, f"{1e3 * peer:,.0f}", f"{1e3 * ours:,.0f}", f"{peer / ours:.1f}x", f"{gap:.0e}")


if __name__ == "__main__":
    main()
