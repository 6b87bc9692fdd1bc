"""Run independent pieces of work in other processes, each with its share of the cores and a GPU of its own."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import Any

import torch

from common.errors import InputError
from common.process import tune


def _start(slots: Any, cores: int, gpus: list[str], lifeline: Any) -> None:
    def watch() -> None:
        lifeline.poll(None)  # it wakes when the first process closes its end, or is killed
        os._exit(1)

    slot = slots.get()
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[slot % len(gpus)]
    tune()
    torch.set_num_threads(cores)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def visible_gpus() -> list[str]:
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


def finished[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], jobs: int
) -> Iterator[tuple[Item, Result]]:
    """Yield each item with its result, as they come. With one job, the work is done in this process.

    An item is taken only when a process is free for it, so a generator may choose it by the results so far.
    """
    if jobs <= 1:
        yield from ((item, work(item)) for item in items)
        return
    context, waiting = multiprocessing.get_context("spawn"), iter(items)  # a fork would inherit dead thread pools
    slots, (lifeline, held) = context.SimpleQueue(), context.Pipe(duplex=False)
    for slot in range(jobs):
        slots.put(slot)
    shares = slots, max(1, torch.get_num_threads() // jobs), visible_gpus(), lifeline
    running: dict[Future[Result], Item] = {}
    with ProcessPoolExecutor(jobs, context, _start, shares) as pool:
        try:
            while True:
                running |= {pool.submit(work, item): item for item in islice(waiting, jobs - len(running))}
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except BrokenProcessPool:
            raise InputError("a worker process died, perhaps for want of memory; run again with fewer --jobs") from None
        finally:
            held.close()  # which also spares each worker the seconds that PyTorch takes to exit
