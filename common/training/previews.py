"""Pictures of scored clouds: kept beside the metrics, and given to loggers only as far as the license allows."""

from pathlib import Path

import numpy as np
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger

from common.cloud import stored_colors
from common.data.licenses import Public
from common.render import portrait, save_picture

_CLOUDS = 3  # drawn at each validation, and as many more that may be shown
_POINTS = 100_000  # in an uploaded cloud


class Previews:
    """Those of one validation or test."""

    def __init__(self, trainer: Trainer, folder: Path, upright: bool) -> None:
        self.trainer, self.folder, self.upright, self.drawn, self.shown = trainer, folder, upright, 0, 0
        self.trackers = [one for one in trainer.loggers if isinstance(one, WandbLogger | TensorBoardLogger)]

    def add(self, name: str, xyz: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> None:
        """Draw true beside predicted, if more are wanted."""
        trainer, data = self.trainer, getattr(self.trainer, "datamodule", None)
        if not trainer.loggers or not trainer.is_global_zero or trainer.sanity_checking:
            return
        allowed = data.public(name) if data and hasattr(data, "public") and self.trackers else Public.NOTHING
        showing = allowed >= Public.PICTURES and self.shown < _CLOUDS
        if not showing and self.drawn >= _CLOUDS:
            return
        split, step = "test" if trainer.testing else "val", trainer.global_step
        picture = portrait(xyz, [true, predicted], self.upright)
        save_picture(self.folder / f"{split}_{self.drawn}_step{step}.png", picture)
        for logger in self.trackers if showing else []:
            key = f"{split}/picture_{self.shown}"
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(key, picture, step, dataformats="HWC")
                continue
            logger.log_image(key, [stored_colors(picture)], step, caption=[name])
            if allowed >= Public.POINTS:
                import wandb

                points = np.hstack([xyz, stored_colors(predicted)])[:: len(xyz) // _POINTS + 1].round(3)
                logger.log_metrics({f"{split}/cloud_{self.shown}": wandb.Object3D(points)}, step)  # type: ignore[dict-item]
        self.drawn, self.shown = self.drawn + 1, self.shown + showing
