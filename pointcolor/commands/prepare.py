"""`pointcolor prepare`."""

import torch

from common.data.folder import FolderDataModule
from common.data.splits import SPLITS
from common.errors import InputError, printable
from pointcolor.trainer import CommandLine, quiet


def run(arguments: list[str]) -> None:
    with quiet():
        line = CommandLine(None, arguments, accelerator="cpu", devices=1, num_nodes=1, logger=False)
    data = line.datamodule
    if not isinstance(data, FolderDataModule):
        raise InputError(f"{type(data).__name__} keeps no cache of ours; subclass FolderDataModule")
    if not any(data.files.values()):
        raise InputError(f"{data.root}: {data.none_for('train')}")
    data.prepare(SPLITS, line.settings.jobs or torch.get_num_threads())
    for cause in data.broken.values():
        print(f"Skipped {printable(cause)}")
    for split in SPLITS:
        clouds = [cloud for entry in data.entries(split) if entry.ready for cloud in entry.clouds]
        print(f"{split}: {len(clouds):,} clouds, {sum(cloud.path.stat().st_size for cloud in clouds) / 1e6:,.1f} MB")
    print(f"They are in {data.cache}" + f"; {len(data.broken):,} broken files were skipped" * bool(data.broken))
