"""Overlap reading with computing."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def ahead[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, none of them None, while another thread makes the next."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield item
