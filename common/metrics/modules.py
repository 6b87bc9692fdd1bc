"""The metrics as torchmetrics. Each update is one cloud, and the result is the mean over clouds, as in the papers."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from common.cloud import unit_colors
from common.errors import InputError
from common.metrics.ciede import ciede2000
from common.metrics.clouds import capped
from common.metrics.colors import errors, realism, yuv_psnr
from common.metrics.ssim import rendered_ssim
from common.render import Rig


class CloudMetric(Metric):
    """Takes (N, 3) predicted and true colors: uint8, or floats in [0, 1], to which predictions are clamped."""

    is_differentiable, full_state_update = False, False
    key: str
    total: Tensor
    clouds: Tensor

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.add_state("total", torch.zeros((), dtype=torch.float64), "sum")
        self.add_state("clouds", torch.zeros((), dtype=torch.int64), "sum")

    def scores(self, predicted: np.ndarray, true: np.ndarray, xyz: Tensor | None) -> dict[str, float]:
        return errors(predicted, true)

    def update(self, predicted: Tensor, true: Tensor, xyz: Tensor | None = None) -> None:
        if predicted.shape != true.shape:
            raise InputError(f"the colors have shapes {tuple(predicted.shape)} and {tuple(true.shape)}; match them")
        predicted = predicted.float().clamp(0, 1) if predicted.is_floating_point() else predicted
        colors = (
            unit_colors((rgb.float() if rgb.is_floating_point() else rgb).numpy(force=True))
            for rgb in (predicted, true)
        )
        if self.key in (found := capped(self.scores(next(colors), next(colors), xyz))):
            self.total += found[self.key]
            self.clouds += 1

    def compute(self) -> Tensor:
        return self.total / self.clouds


class PSNR(CloudMetric):
    """The CU-Net paper's, in dB."""

    key, higher_is_better = "psnr", True


class MAE(CloudMetric):
    key, higher_is_better = "mae", False


class YUVPSNR(CloudMetric):
    """MPEG's, of one channel, in dB."""

    higher_is_better = True

    def __init__(self, channel: Literal["y", "u", "v"] = "y", **options: Any) -> None:
        if channel not in ("y", "u", "v"):
            raise InputError(f"there is no channel {channel!r}; choose y, u or v")
        super().__init__(**options)
        self.key = f"psnr_{channel}"

    def scores(self, predicted: np.ndarray, true: np.ndarray, xyz: Tensor | None) -> dict[str, float]:
        return yuv_psnr(predicted, true)


class CIEDE2000(CloudMetric):
    key, higher_is_better = "ciede2000", False

    def scores(self, predicted: np.ndarray, true: np.ndarray, xyz: Tensor | None) -> dict[str, float]:
        return ciede2000(predicted, true)


class Colorfulness(CloudMetric):
    """As a share of the true colors'. A cloud whose true colors are gray is left out."""

    key = "colorfulness"

    def scores(self, predicted: np.ndarray, true: np.ndarray, xyz: Tensor | None) -> dict[str, float]:
        return realism(predicted, true, None)


class RenderedSSIM(CloudMetric):
    """Of six views, or if `upright` of the one from above. Its update takes the (N, 3) positions too."""

    key, higher_is_better = "ssim", True

    def __init__(self, upright: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.upright = upright

    def scores(self, predicted: np.ndarray, true: np.ndarray, xyz: Tensor | None) -> dict[str, float]:
        if xyz is None:
            raise InputError("SSIM renders the cloud; pass its positions as xyz")
        positions = xyz.double().numpy(force=True)
        return rendered_ssim(predicted, true, Rig.around(positions, self.upright).shown(positions))
