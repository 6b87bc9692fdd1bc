"""Generated pictures with the statistics of photographs, to paint on training crops."""

from functools import cache

import numpy as np
import torch
from PIL import Image, ImageDraw

from common.data.views import log_uniform

PICTURES = 48
_SIDE = 384
_OVERSAMPLING = 2


@cache
def picture(seed: int) -> torch.Tensor:
    """Return (3, S, S) colors: shapes of every size heaped on one another, then shaded and grained."""
    random, side = np.random.default_rng(seed), _SIDE * _OVERSAMPLING
    image = Image.new("RGB", (side, side), "gray")
    draw = ImageDraw.Draw(image)
    palette = random.uniform(20, 235, (random.integers(3, 24), 1))
    palette = palette + random.normal(0, random.uniform(5, 60), (len(palette), 3))
    smallest, covered = log_uniform(random, 4, 28), 0.0
    while covered < 3 * side**2:
        radius = min(smallest / np.sqrt(random.random() + 1e-6), side / 6)  # a density of radius^-3 has no scale
        color = palette[random.integers(len(palette))] * random.uniform(0.8, 1.2) + random.normal(0, 4, 3)
        covered += _draw_shape(draw, random.uniform(0, side, 2), radius, tuple(color.clip(0, 255).astype(int)), random)
    rgb = np.asarray(image.reduce(_OVERSAMPLING), np.float32).transpose(2, 0, 1) / 255
    rgb = rgb * np.exp(random.uniform(0.05, 0.35) * _cloudy(random, random.uniform(1.2, 2)))
    rgb = rgb * np.exp(log_uniform(random, 0.005, 0.08) * _cloudy(random, random.uniform(0.3, 1)))
    return torch.from_numpy(rgb.clip(0, 1)).float()


def _draw_shape(
    draw: ImageDraw.ImageDraw, center: np.ndarray, radius: float, color: tuple[int, ...], random: np.random.Generator
) -> float:
    """Draw a blob, a polygon or a set of curved stripes; return roughly the area that it covers."""
    choice = random.random()
    turn = np.exp(2j * np.pi * random.random())

    def placed(points: np.ndarray) -> list[float]:
        return (points * radius * turn + complex(*center)).view(np.float64).tolist()

    if choice < 0.25:
        along, stripes = np.linspace(-1.5, 1.5, 12), int(random.integers(1, 6))
        width, bend = random.uniform(0.05, 0.3), random.normal(0, 0.2)
        for stripe in range(stripes):
            line = along + 1j * (bend * along**2 + 2.2 * width * stripe)
            draw.line(placed(line), color, max(1, round(width * radius)), joint="curve")
        return 3 * stripes * width * radius**2
    corners = int(random.integers(3, 6)) if choice < 0.5 else 24
    angle, squash = 2 * np.pi * np.arange(corners) / corners, random.uniform(0.25, 1)
    wobble = 1 + random.uniform(0, 0.3) * np.cos(random.integers(2, 6) * angle + random.uniform(0, 7))
    draw.polygon(placed(wobble * (np.cos(angle) + 1j * squash * np.sin(angle))), color)
    return 2.5 * squash * radius**2


def _cloudy(random: np.random.Generator, exponent: float) -> np.ndarray:
    """Return noise of unit variance whose amplitude falls as frequency^-exponent."""
    frequency = np.hypot(np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE)) + 4 / _SIDE
    noise = np.fft.irfft2(np.fft.rfft2(random.normal(size=(_SIDE, _SIDE))) / frequency**exponent)
    return (noise - noise.mean()) / noise.std()
