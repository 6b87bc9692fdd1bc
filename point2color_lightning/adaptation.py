"""Teach a colorizer a region's colors in seconds: a short, seeded run of the L1 loss, with no Lightning."""

import copy
import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import torch

from common.batch import Batch, collate
from common.box import Box
from common.cloud import unit_colors
from common.model import Model
from common.optimizers import linear_schedule, make_optimizer
from common.patches import SURVEY_SPACING, Patching
from common.spool import BLOCK, Spool
from common.windows import samples
from point2color_lightning.losses import point_l1

STEPS = 200
LR = 1e-3
_WITHOUT_BF16 = 0.6  # the share of the steps that then fits in the same time
_PATCHES = 4  # in a batch
_SHOWINGS = 40  # of the same ground, at most: a small example must not be memorized
_REUSE = 4  # steps for each batch that is cut, since cutting one costs more than learning from it
_POOL_POINTS, _CUT_POINTS = 3_000_000, 16_000_000  # held at once, and in all
_DENSEST = 40  # points a square meter
_SCORED = 10_000  # points a patch
Example = tuple[Spool, float]  # ground whose wanted points have true colors, and its intensity scale


def adapt(
    model: Model, examples: Sequence[Example], device: torch.device, progress: Callable[[float], None], effort: float
) -> Model:
    """Return a copy of a model that has learned from the examples, in up to a share `effort` of the usual steps."""
    patching, random = model.patching or model.training_patch or Patching(points=0), np.random.default_rng(0)
    places = [(one, block) for one in examples for block, _, wanted in zip(*one[0].blocks(), strict=True) if wanted]
    model = copy.deepcopy(model.settled(batch for one in examples for batch in samples(*one, device))).train()
    fast = (
        torch.cuda.is_bf16_supported()
        if device.type == "cuda"
        else torch.cpu.get_capabilities().get("avx512_bf16", False)
    )
    steps = math.ceil(
        min(
            STEPS * effort * (1 if fast else _WITHOUT_BF16),
            _SHOWINGS * max(len(places) * (BLOCK / patching.context) ** 2 / _PATCHES, 1),
        )
    )
    optimizer = make_optimizer("adam", model.parameters(), LR, 0, (0.9, 0.99))
    schedule, pool, cut = linear_schedule(optimizer, steps, steps / 10), deque[Batch](), 0
    with torch.random.fork_rng([device] * (device.type == "cuda")), torch.enable_grad():
        torch.manual_seed(0)
        for step in range(steps):
            if step % _REUSE == 0 and cut < _CUT_POINTS:
                chosen = (places[index] for index in random.integers(len(places), size=_PATCHES))
                pool.append(collate([_patch(one, block, patching, random, device) for one, block in chosen]))
                cut += len(pool[-1].xyz)
                while len(pool) > _REUSE and sum(len(batch.xyz) for batch in pool) > _POOL_POINTS:
                    pool.popleft()
                batch = pool[-1]
            else:
                batch = pool[random.integers(len(pool))]
            assert batch.rgb is not None
            with torch.autocast(device.type, torch.bfloat16, enabled=fast):
                colors = model(batch)
            optimizer.zero_grad()
            point_l1(colors, batch.rgb, batch.scored).backward()
            optimizer.step()
            schedule.step()
            progress((step + 1) / steps)
    optimizer.zero_grad()
    return model.eval()


def _patch(
    example: Example, block: np.ndarray, patching: Patching, random: np.random.Generator, device: torch.device
) -> Batch:
    """Cut a patch that holds some of a block's colored points."""
    spool, scale = example
    own = spool.take(Box(*block, *block))
    center = random.choice(own.xyz[own.wanted])[:2] + random.uniform(-0.4, 0.4, 2) * patching.side
    box = Box(*center, *center).grown(patching.context / 2)
    records = spool.take(Box(*np.floor(np.array(box) / BLOCK)))
    rows = np.flatnonzero(box.holds(records.xyz))
    if len(rows) > (most := int(_DENSEST * box.area)):
        rows = np.sort(random.choice(rows, most, replace=False))
    if patching.points:
        rows = rows[patching.draw(records.xyz / SURVEY_SPACING, rows, random)]
    records = records.at(rows)
    scored = records.wanted & Box(*center, *center).grown(patching.side / 2).holds(records.xyz)
    scored &= random.random(len(rows), np.float32) * scored.sum() < _SCORED
    rgb = torch.from_numpy(unit_colors(records.fields["rgb"])).to(device)
    return spool.batch(records, scored, scale, device)._replace(rgb=rgb)
