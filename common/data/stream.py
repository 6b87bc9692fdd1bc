"""The order in which training draws its samples."""

from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import DistributedSampler


class Stream(DistributedSampler[int]):
    """Numbers samples on across epochs, so that an index alone fixes a sample's random choices.

    It goes on from the samples that all processes have trained on. Lightning's epoch would not do: on resuming, the
    loader's workers have started before it is set.
    """

    def __init__(self, done: Callable[[], int], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._done = done

    def __iter__(self) -> Iterator[int]:
        epoch, skipped = divmod(self._done() // self.num_replicas, len(self))
        indices: list[int] = []
        for self.epoch in (epoch, epoch + 1):
            first = self.epoch * len(self.dataset)  # type: ignore[arg-type]
            indices.extend(first + index for index in DistributedSampler.__iter__(self))
        return iter(indices[skipped : skipped + len(self)])
