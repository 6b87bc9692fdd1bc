"""The CIEDE2000 color difference, after Sharma, Wu and Dalal's notes. Colors are sRGB, under D65."""

import numpy as np

_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_WHITE = np.array([0.95047, 1, 1.08883])
_PART = 1 << 14  # points whose temporaries stay in the cache


def to_lab(rgb: np.ndarray) -> np.ndarray:
    """Return (3, N) L*, a* and b*."""
    rgb = np.ascontiguousarray(rgb.T)
    linear = np.where(rgb > 0.04045, np.exp(2.4 * np.log((np.abs(rgb) + 0.055) / 1.055)), rgb / 12.92)
    xyz = (_TO_XYZ / _WHITE[:, None]).astype(rgb.dtype) @ linear
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def _vividness(chroma: np.ndarray) -> np.ndarray:
    squared = np.square(chroma / 25)
    seventh = squared * squared * squared * (chroma / 25)
    return np.sqrt(seventh / (seventh + 1))


def lab_differences(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return (N,) differences of (3, N) L*a*b* colors."""
    light, a, b = np.stack([one, other], 1)
    a = a * (1.5 - _vividness(np.sqrt(a * a + b * b).mean(0)) / 2)
    chroma, hue = np.sqrt(a * a + b * b), np.arctan2(b, a)
    turn = hue[1] - hue[0]
    turn -= 2 * np.pi * np.rint(turn / (2 * np.pi))
    mean_hue, mean_chroma, from_gray = hue[0] + turn / 2, chroma.mean(0), np.square(light.mean(0) - 50)
    mean_hue -= 2 * np.pi * np.floor(mean_hue / (2 * np.pi))
    waves = ((-0.17, 1, -30), (0.24, 2, 0), (0.32, 3, 6), (-0.2, 4, -63))
    spread = 1 + sum(size * np.cos(rate * mean_hue + phase * np.pi / 180) for size, rate, phase in waves)
    d_light = (light[1] - light[0]) / (1 + 0.015 * from_gray / np.sqrt(20 + from_gray))
    d_chroma = (chroma[1] - chroma[0]) / (1 + 0.045 * mean_chroma)
    d_hue = 2 * np.sqrt(chroma[0] * chroma[1]) * np.sin(turn / 2) / (1 + 0.015 * mean_chroma * spread)
    blueness = np.exp(-np.square((mean_hue * (180 / np.pi) - 275) / 25).clip(max=30))
    rotation = -2 * _vividness(mean_chroma) * np.sin(np.pi / 3 * blueness)
    return np.sqrt(d_light * d_light + d_chroma * d_chroma + d_hue * (d_hue + rotation * d_chroma))


def differences(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    parts = (slice(first, first + _PART) for first in range(0, len(true), _PART))
    return np.concatenate([lab_differences(to_lab(predicted[part]), to_lab(true[part])) for part in parts])


def ciede2000(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    return {"ciede2000": float(differences(predicted, true).mean(dtype=np.float64))}
