"""How Point2color trains."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from common.batch import Batch
from common.errors import InputError
from common.model import Model
from common.ops.backends import use_backend
from common.optimizers import OptimizerName, make_optimizer
from common.training.module import ColorModule
from point2color_lightning import losses
from point2color_lightning.critics import ImageCritic, ImageCriticSettings, PointCritic, PointCriticSettings
from point2color_lightning.generator import PointNet2
from point2color_lightning.geometry import Camera, render
from point2color_lightning.presets import load_weights

Views = dict[str, Tensor]  # colors as the critic of each name reads them


class Point2ColorModule(ColorModule):
    """A conditional GAN round any generator. The defaults are the slides', or else the authors' script's.

    Each batch updates the critics, then the generator, and counts as one step.

    Args:
        generator: Any model; Point2color's if not given.
        weights: Start from these, and take the generator from them.
        point_critic: The critic of colored points.
        image_critic: The critic of rendered pictures.
        camera: How pictures are rendered.
        objective: The slides' Wasserstein loss, or the script's least squares.
        penalty: The weight of each critic's gradient penalty.
        point_l1: The weight of the L1 loss on points.
        image_l1: The weight of the L1 loss on pictures.
        critic_steps: Updates of the critics on each batch.
        optimizer: The generator's. The critics' is Adam.
        lr: The generator's peak learning rate.
        critic_lr: The critics'.
        betas: Adam's.
        weight_decay: The generator's.
        schedule: Constant; or a warm-up, a plateau and a linear fall to zero.
        backend: Which implementation of the operations runs.
    """

    def __init__(
        self,
        generator: Model | None = None,
        weights: str = "",
        point_critic: PointCriticSettings = PointCriticSettings(),  # noqa: B008 (all three are frozen)
        image_critic: ImageCriticSettings = ImageCriticSettings(),  # noqa: B008
        camera: Camera = Camera(),  # noqa: B008
        objective: losses.Objective = "wasserstein",
        penalty: float = 10.0,
        point_l1: float = 100.0,
        image_l1: float = 100.0,
        critic_steps: int = 1,
        optimizer: OptimizerName = "adam",
        lr: float = 2e-4,
        critic_lr: float = 2e-4,
        betas: tuple[float, float] = (0.5, 0.999),
        weight_decay: float = 0.0,
        schedule: Literal["constant", "linear"] = "constant",
        backend: str = "auto",
    ) -> None:
        super().__init__(generator or PointNet2(), weights, backend)
        self.weights = {"point_l1": point_l1, "image_l1": image_l1}
        self.weights |= {"point_gan": point_critic.weight, "image_gan": image_critic.weight}
        if not any(self.weights.values()) or min(*self.weights.values(), penalty, critic_steps - 1) < 0:
            raise InputError("a loss needs a weight above 0, none may be negative, and critic_steps is at least 1")
        self.critics = nn.ModuleDict()
        if point_critic.weight:
            self.critics["point"] = PointCritic(point_critic)
        if image_critic.weight:
            self.critics["image"] = ImageCritic(image_critic, camera)
        self.camera, self.objective, self.penalty, self.critic_steps = camera, objective, penalty, critic_steps
        self.optimizer, self.lr, self.critic_lr, self.betas = optimizer, lr, critic_lr, betas
        self.weight_decay, self.schedule, self.automatic_optimization = weight_decay, schedule, False

    def load(self, source: str) -> Model:
        return load_weights(source)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.camera = replace(self.camera, sides=self.camera.sides or (1 if self.upright else 3))
        if "image" in self.critics:
            self.critics["image"].camera = self.camera  # type: ignore[assignment]

    def views(self, colors: Tensor, batch: Batch) -> Views:
        rendered = self.weights["image_l1"] or self.weights["image_gan"]
        return {"point": colors} | ({"image": render(colors, batch, self.camera)} if rendered else {})

    def critic_terms(self, real: Views, fake: Views, batch: Batch) -> dict[str, Tensor]:
        """Return the terms of the critics' loss, weighted."""
        pictures = torch.arange(len(real.get("image", ())) + 1, device=self.device)
        terms, bounds = {}, {"point": batch.samples, "image": pictures}
        for name, critic in self.critics.items():
            judge, made = partial(critic, batch=batch), fake[name].detach()
            terms[f"{name}_critic"] = losses.critic_loss(judge(real[name]), judge(made), self.objective)
            if self.penalty:
                terms[f"{name}_penalty"] = self.penalty * losses.gradient_penalty(judge, real[name], made, bounds[name])
        return terms

    def generator_terms(self, real: Views, fake: Views, batch: Batch) -> dict[str, Tensor]:
        """Return the terms of the generator's loss, not yet weighted."""
        terms = {"point_l1": losses.point_l1(fake["point"], real["point"], batch.scored)}
        if "image" in fake:
            terms["image_l1"] = (fake["image"] - real["image"]).abs().mean()
        for name, critic in self.critics.items():
            terms[f"{name}_gan"] = losses.generator_loss(critic(fake[name], batch), self.objective)
        return terms | self.network.own_losses(batch)

    def training_step(self, batch: Batch, index: int) -> None:
        assert batch.rgb is not None
        with self.seeded(), use_backend(self.backend):
            real, fake, judged = self.views(batch.rgb, batch), self.views(self(batch), batch), {}
            for _ in range(self.critic_steps if self.critics else 0):
                judged = self.critic_terms(real, fake, batch)
                self._descend(self.critics, sum(judged.values()))
            self.critics.requires_grad_(False)
            terms = self.generator_terms(real, fake, batch)
            self._descend(self.network, sum(self.weights.get(name, 1) * term for name, term in terms.items()))
            self.critics.requires_grad_(True)
        for config in self.trainer.lr_scheduler_configs:
            config.scheduler.step()  # type: ignore[call-arg]
        for name, term in (terms | judged).items():
            self.log(f"train/{name}", term, prog_bar=name == "point_l1", batch_size=len(batch.ids))

    def _descend(self, part: nn.Module, loss: Any) -> None:
        """Update the generator or the critics.

        Gradients are averaged here: DDP's own hooks expect every parameter in every backward pass.
        """
        optimizers: Any = self.optimizers()
        optimizer = optimizers[part is self.critics] if self.critics else optimizers
        optimizer.zero_grad()
        with optimizer.toggle_model(sync_grad=False):
            self.manual_backward(loss)
        if self.trainer.world_size > 1:
            shared = [one.grad for one in part.parameters() if one.grad is not None]
            shared += [buffer for buffer in part.buffers() if buffer.is_floating_point()]
            means = self.trainer.strategy.reduce(torch.cat([one.flatten() for one in shared]), reduce_op="mean")
            for tensor, mean in zip(shared, means.split([one.numel() for one in shared]), strict=True):
                tensor.data.copy_(mean.view_as(tensor))
        with torch.autocast(self.device.type, enabled=False):
            if part is self.network:
                optimizer.step()
            else:  # past the wrapper, which would count a step
                self.trainer.strategy.optimizer_step(optimizer.optimizer, lambda: None)
        torch.clear_autocast_cache()  # it holds copies of the old weights

    def configure_optimizers(self) -> Any:
        optimizers = [make_optimizer(self.optimizer, self.network.parameters(), self.lr, self.weight_decay, self.betas)]
        if self.critics:
            optimizers.append(make_optimizer("adam", self.critics.parameters(), self.critic_lr, 0, self.betas))
        if self.schedule == "constant":
            return optimizers
        return optimizers, [self.linear_schedule(one) for one in optimizers]
