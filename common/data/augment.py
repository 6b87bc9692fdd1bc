"""Random changes to a training crop."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from common.batch import Batch
from common.data.textures import PICTURES, picture
from common.data.views import log_uniform
from common.ops.conv import conv
from common.ops.neighbor_table import CUBE, Voxels
from common.spacing import is_voxelized

_SPARSEST = 0.7  # points a square meter
_LOST = 0.15, 0.3, 0.4  # the chances that a scanner gives no intensity, no returns and no classes


@dataclass
class Augment:
    """The chance of each change. The paper makes none.

    Args:
        repaint: Project a generated picture onto the points, if there is a guide.
        blur: Soften the colors, as a camera's optics do. Only voxelized clouds are blurred.
        turn: Shift the grid, and flip and swap the axes; a survey's z stays up.
        spin: Rotate about z, and stretch and slope the ground a little. It is meant for surveys.
        recolor: Swap the channels, and change brightness and saturation, if there is a guide.
        degrees: The most that `spin` rotates by. A small angle keeps the direction of a photo's shadows.
        thin: Drop a patch's points at random, down to as few as 0.7 a square meter.
        rescan: Imitate another scanner: change intensity's scale and curve, add noise, and perhaps lose attributes.
        move: Move the points once their guide is made, as a geometry upsampler misplaces them.
    """

    repaint: float = 0.0
    blur: float = 0.0
    turn: float = 0.0
    recolor: float = 0.0
    spin: float = 0.0
    degrees: float = 180.0
    thin: float = 0.0
    rescan: float = 0.0
    move: float = 0.0

    def thinned(self, points: int, area: float, random: np.random.Generator) -> np.ndarray:
        """Return which to keep of the points on so many square meters."""
        if not (self.thin and points > _SPARSEST * area and random.random() < self.thin):
            return np.arange(points)
        return np.flatnonzero(random.random(points, np.float32) < log_uniform(random, _SPARSEST * area / points, 1))

    def cloud(self, xyz: Tensor, rgb: Tensor, guided: bool, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Make the costly changes, to a cloud whose spacing is 1. Colors stay rounded to 8 bits, as in files."""
        if random.random() < self.repaint and guided:
            rgb = _repaint((xyz - xyz[0]).float(), random)
        if random.random() < self.blur and is_voxelized(xyz):
            soft = _blur(xyz.long(), rgb, log_uniform(random, 0.4, 1.2))
            # Real optics leave more fine detail than a Gaussian does, and a sensor adds grain afterward.
            rgb = soft.lerp(rgb, random.uniform(0.05, 0.35)) if random.random() < 0.35 else soft
            if random.random() < 0.2:
                grain = random.normal(0, random.uniform(0.3, 1.5) / 255, (len(rgb), random.choice([1, 3])))
                rgb = (rgb + torch.from_numpy(grain).float()).clamp_(0, 1)
        if self.spin and random.random() < self.spin:
            xyz = _spin(xyz, self.degrees, random)
        if random.random() < self.turn:
            xyz = xyz + torch.from_numpy(random.integers(0, 720, 3).astype(np.float64))
        return xyz, rgb.mul(255).round_().div_(255)

    def moved(self, xyz: Tensor, ratio: float, random: np.random.Generator) -> Tensor:
        """Add scatter, and waves a few voxels long. A voxelized cloud may stay so."""
        if not (self.move and random.random() < self.move):
            return xyz
        scatter, sway = random.dirichlet([0.5, 0.5]) ** 0.5 * ratio * log_uniform(random, 0.04, 0.3)
        waves = ((xyz - xyz[0]) @ torch.from_numpy(random.normal(0, 0.4 / ratio, (3, 3)))).add_(1).sin_()
        moved = xyz + torch.from_numpy(random.normal(0, scatter, xyz.shape)) + waves * sway * 2**0.5
        return moved.round_() if random.random() < 0.3 and is_voxelized(xyz) else moved

    def batch(self, batch: Batch, random: np.random.Generator, upright: bool = False) -> Batch:
        """Make the cheap changes, which leave every point in its voxel. If `upright`, z stays up."""
        if random.random() < self.turn:
            matrix, free = np.eye(3), 2 if upright else 3
            matrix[:free, :free] = np.eye(free)[random.permutation(free)] * random.choice([-1, 1], free)
            batch = _turn(batch, torch.from_numpy(matrix))
        if random.random() < self.recolor and batch.guide and batch.rgb is not None:
            saturation, gain = random.uniform(0.4, 1), random.uniform(0.6, 1) * random.choice([-1, 1], p=[0.2, 0.8])
            mixing = torch.from_numpy(gain * (saturation * np.eye(3)[random.permutation(3)] + (1 - saturation) / 3))
            lift = torch.tensor(float(gain < 0))  # a negative stays within [0, 1]
            guide = batch.guide._replace(color=torch.addmm(lift, batch.guide.color, mixing.float()))
            batch = batch._replace(rgb=torch.addmm(lift, batch.rgb, mixing.float()), guide=guide)
        return _rescan(batch, random) if self.rescan and random.random() < self.rescan else batch


def _rescan(batch: Batch, random: np.random.Generator) -> Batch:
    noise = torch.from_numpy(random.standard_normal((2, len(batch.xyz)), np.float32))
    xyz, attributes, kept = batch.xyz.clone(), batch.attributes, random.random(3) > _LOST
    xyz[:, 2].mul_(log_uniform(random, 0.75, 1.33)).add_(noise[0], alpha=random.uniform(0, 0.3) ** 2)
    if attributes is not None:
        attributes = attributes * torch.from_numpy(kept[[0, 1, 1, 2]])
    if attributes is not None and attributes[:, 0].any():
        intensity, kind = attributes[:, 0].clamp(0, 2).pow_(log_uniform(random, 0.55, 1.5)), random.random()
        if kind < 0.25:  # reflectance in decibels leaves little contrast
            intensity = intensity.pow_(0.5).lerp_(torch.ones(()), random.uniform(0, 0.6))
        elif kind < 0.5:  # other lasers, to which grass may be as dark as roads, are merged in
            other = torch.from_numpy(random.random(len(xyz), np.float32) < random.uniform(0.3, 0.7))
            intensity = intensity.where(~other, random.uniform(0.15, 0.5) * (1 + random.uniform(-0.6, 0.6) * intensity))
        gain = noise[1].mul_(random.uniform(0, 0.35) ** 2).add_(log_uniform(random, 0.7, 1.4))
        attributes[:, 0] = intensity.mul_(gain).clamp_(min=0)
    return batch._replace(xyz=xyz, attributes=attributes)


def _turn(batch: Batch, matrix: Tensor) -> Batch:
    grid, single = batch.grid, matrix.float()
    turned = grid._replace(
        origin=grid.origin @ matrix,
        coords=((grid.coords.double() + 0.5) @ matrix).floor().long(),
        members=grid.members._replace(offset=grid.members.offset @ single),
        plans={},
    )
    guide = batch.guide and batch.guide._replace(offset=batch.guide.offset @ single)
    return batch._replace(xyz=batch.xyz @ single, grid=turned, guide=guide)


def _spin(xyz: Tensor, degrees: float, random: np.random.Generator) -> Tensor:
    angle, matrix = np.radians(random.uniform(-degrees, degrees)), np.eye(3)
    matrix[:2, :2] = [np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]
    matrix[:2, 2] = random.normal(0, 0.01, 2)
    return (xyz - xyz[0]) @ torch.from_numpy(matrix * random.uniform(0.85, 1.15, 3))


def _repaint(xyz: Tensor, random: np.random.Generator) -> Tensor:
    """Project a picture from roughly in front of the surface."""
    image = picture(int(random.integers(PICTURES)))
    centered = xyz - xyz.mean(0)
    normal = np.linalg.eigh((centered.T @ centered).numpy())[1][:, 0] + random.normal(0, 0.2, 3)
    frame = np.linalg.qr(np.column_stack([normal, random.normal(size=(3, 2))]))[0][:, 1:]
    scale = log_uniform(random, 0.4, 1.4) * 2 / image.shape[1]
    where = centered @ torch.from_numpy(frame * scale).float() + torch.from_numpy(random.uniform(-1, 1, 2)).float()
    found = torch.nn.functional.grid_sample(
        image[None], where[None, None], padding_mode="reflection", align_corners=False
    )
    return found[0, :, 0].T.contiguous()


def _blur(coords: Tensor, rgb: Tensor, sigma: float) -> Tensor:
    """Apply a Gaussian along the surface, in passes narrow enough for a 3x3x3 window."""
    voxels = Voxels(coords, torch.tensor([0, len(coords)]), {})
    passes = int(np.ceil((sigma / 0.75) ** 2))
    weights = torch.exp(-torch.tensor(CUBE).square().sum(1) * passes / (2 * sigma**2))[:, None, None] * torch.eye(4)
    values = torch.nn.functional.pad(rgb, (0, 1), value=1.0)
    for _ in range(passes):
        values = conv(values, voxels, weights)
        values = values / values[:, 3:]
    return values[:, :3]
