"""AdamW over one flat buffer."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from torch import Tensor, nn

from fairseq_umt.errors import DivergenceError, InputError

_ALIGNMENT = 64


@dataclass
class AdamConfig(FairseqDataclass):
    """The flags of `umt_adam`."""

    adam_betas: str = field(default="(0.9, 0.98)", metadata={"help": "moment decay rates"})
    adam_eps: float = field(default=1e-8, metadata={"help": "added to the denominator"})
    weight_decay: float = field(default=0.01, metadata={"help": "decoupled weight decay"})


@register_optimizer("umt_adam", dataclass=AdamConfig)
class UmtAdam(FairseqOptimizer):
    """AdamW whose zeroing, gradient norm and scaled step are one operation each.

    Gradients keep their addresses, so a CUDA graph can write them.
    """

    def __init__(self, cfg: AdamConfig, params: Iterable[nn.Parameter]) -> None:
        super().__init__(cfg)
        params = list(params)
        sizes = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in params]
        flat = params[0].new_zeros(sum(sizes))
        self._gradients = flat.grad = torch.zeros_like(flat)
        self._gradient_views: list[tuple[nn.Parameter, Tensor]] = []
        for parameter, value, gradient in zip(
            params, flat.split(sizes), flat.grad.split(sizes), strict=True
        ):
            parameter.data = value[: parameter.numel()].view_as(parameter).copy_(parameter.data)
            parameter.grad = gradient[: parameter.numel()].view_as(parameter)
            self._gradient_views.append((parameter, parameter.grad))
        self._optimizer = torch.optim.AdamW([flat], fused=True, **self.optimizer_config)
        self._scale = 1.0

    @property
    def optimizer_config(self) -> dict[str, Any]:
        """The keyword arguments of `torch.optim.AdamW`."""
        betas = tuple(map(float, ast.literal_eval(self.cfg.adam_betas)))
        return {"betas": betas, "eps": self.cfg.adam_eps, "weight_decay": self.cfg.weight_decay}

    def load_state_dict(
        self, state_dict: dict[str, Any], optimizer_overrides: dict[str, Any] | None = None
    ) -> None:
        """Restores the moments. Hyperparameters come from the flags, not from the checkpoint."""
        for moments in state_dict["state"].values():
            # The fused step checks no sizes, and would write out of bounds.
            if len(moments["exp_avg"]) != len(self._gradients):
                raise InputError(
                    f"the checkpoint's optimizer state has {len(moments['exp_avg'])} elements, "
                    f"expected {len(self._gradients)}; pass --reset-optimizer to discard it"
                )
        super().load_state_dict(state_dict, self.optimizer_config | (optimizer_overrides or {}))

    def zero_grad(self) -> None:
        """Also reattaches the gradient views, which fairseq's out-of-memory handler removes."""
        for parameter, view in self._gradient_views:
            if parameter.grad is not view:
                parameter.grad = view
        self._gradients.zero_()
        self._scale = 1.0

    def multiply_grads(self, c: float | Tensor) -> None:
        """Records the factor `c`, which `step` applies."""
        self._scale *= float(c)

    def clip_grad_norm(self, max_norm: float, aggregate_norm_fn: None = None) -> Tensor:
        """Clips to `max_norm`. Returns the norm on the host, where fairseq tests it repeatedly."""
        norm = self._gradients.dot(self._gradients).cpu().sqrt() * self._scale
        if not norm.isfinite():
            raise DivergenceError("gradient")
        if 0 < max_norm < norm:
            self._scale *= max_norm / float(norm)
        return norm

    def step(self, closure: None = None, scale: float = 1.0, groups: None = None) -> None:
        """Updates the parameters with the gradients divided by `scale`."""
        # The fused step divides the gradients by this, as it does for a loss scaler.
        self.optimizer.grad_scale = self._gradients.new_full((), scale / self._scale)
        self.optimizer.step()
