"""The optimizers, the exponential moving average (EMA) of the weights, and the counters of one training stage."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from scenario_gen.io.files import atomic_write_path
from scenario_gen.training.base import AnyTrainingStage
from scenario_gen.training.muon import Muon

_MAX_GRADIENT_NORM = 1.0


class TrainingState:
    """Everything that a stage needs to resume. Tensors and optimizers are stored by position, not by name."""

    def __init__(self, stage: AnyTrainingStage) -> None:
        self.config = stage.config
        self.model_parameters: list[Tensor] = [weight for weight in stage.model.parameters() if weight.requires_grad]
        self.discriminator_parameters: list[Tensor] = list(stage.discriminators.parameters())
        self.ema_weights = [weight.detach().clone() for weight in self.model_parameters]
        self.learning_rates = self._build_optimizers(stage.model)
        self.step = 0
        self.elapsed_s = 0.0
        self.loss_history: list[dict[str, float]] = []

    def _build_optimizers(self, model: nn.Module) -> dict[Optimizer, float]:
        """Returns each optimizer with its peak learning rate."""
        config = self.config
        muon_weights: dict[Tensor, None] = {}  # an ordered set
        if config.optimiser == "muon":
            layers = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear))
            muon_weights = dict.fromkeys(layer.weight for layer in layers if layer.weight.requires_grad)
        adamw_weights = [weight for weight in self.model_parameters if weight not in muon_weights]
        adamw = AdamW(adamw_weights, betas=(0.9, 0.99), weight_decay=config.weight_decay, fused=True)
        learning_rates: dict[Optimizer, float] = {adamw: config.learning_rate}
        if muon_weights:
            learning_rates[Muon(list(muon_weights), config.weight_decay)] = config.learning_rate
        if self.discriminator_parameters:
            discriminator_adamw = AdamW(self.discriminator_parameters, betas=(0.5, 0.9), fused=True)
            learning_rates[discriminator_adamw] = config.critic_learning_rate
        return learning_rates

    def _list_tensors(self) -> list[Tensor]:
        return [*self.model_parameters, *self.discriminator_parameters, *self.ema_weights]

    def save(self, path: Path) -> None:
        tensors = [tensor.detach() for tensor in self._list_tensors()]
        optimizer_states = [optimizer.state_dict() for optimizer in self.learning_rates]
        with atomic_write_path(path) as temporary_path:
            torch.save((tensors, optimizer_states, self.step, self.elapsed_s, self.loss_history), temporary_path)

    @torch.no_grad()
    def load(self, path: Path) -> None:
        contents = torch.load(path, "cpu", weights_only=True)
        saved_tensors, optimizer_states, self.step, self.elapsed_s, self.loss_history = contents
        for tensor, saved_tensor in zip(self._list_tensors(), saved_tensors, strict=True):
            tensor.copy_(saved_tensor)
        for optimizer, optimizer_state in zip(self.learning_rates, optimizer_states, strict=True):
            optimizer.load_state_dict(optimizer_state)

    @torch.no_grad()
    def apply_gradients(self, progress: float) -> None:
        """Takes one optimizer step and updates the EMA. The learning rate has a linear warm-up and a linear decay."""
        warmup_factor = (self.step + 1) / self.config.warmup_steps
        decay_factor = (1 - progress) / max(self.config.decay, 1e-9)
        for parameters in (self.model_parameters, self.discriminator_parameters):
            torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        for optimizer, peak_learning_rate in self.learning_rates.items():
            optimizer.param_groups[0]["lr"] = peak_learning_rate * min(warmup_factor, decay_factor, 1)
            optimizer.step()
            optimizer.zero_grad()
        ema_decay = min(self.config.ema, self.step / (self.step + 10))
        torch._foreach_lerp_(self.ema_weights, self.model_parameters, 1 - ema_decay)
        self.step += 1

    @contextmanager
    def use_ema_weights(self) -> Iterator[None]:
        """Replaces the model's weights with their EMA inside the block."""
        self._swap_ema_weights()
        try:
            yield
        finally:
            self._swap_ema_weights()

    def _swap_ema_weights(self) -> None:
        for weight, ema_weight in zip(self.model_parameters, self.ema_weights, strict=True):
            weight.data, ema_weight.data = ema_weight.data, weight.data
