"""Networks for rsl-rl that answer a mirrored observation with the mirrored action."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from rsl_rl.models import MLPModel
from tensordict import TensorDict

from haltere.inspection.mirrors import Mirror


class MirroredLinear(torch.nn.Module):
    """A linear layer whose weights are the mean of a matrix and its mirror image.

    Mirroring its input then mirrors its output exactly, at the cost of a plain layer. This is the
    construction of equivariant layers in van der Pol et al., MDP Homomorphic Networks (2020).
    """

    def __init__(self, before: Mirror, after: Mirror) -> None:
        super().__init__()
        plain = torch.nn.Linear(len(before.order), len(after.order))
        self.weight = plain.weight
        self.bias = plain.bias
        self.weight.data *= 2**0.5  # the mean of two draws has half of their variance
        twins = after.order[:, None] * len(before.order) + before.order
        self.twins = torch.nn.Buffer(torch.tensor(twins), persistent=False)
        self.signs = torch.nn.Buffer(
            torch.tensor(np.outer(after.signs, before.signs)).float(), persistent=False
        )
        self.bias_twins = torch.nn.Buffer(torch.tensor(after.order), persistent=False)
        self.bias_signs = torch.nn.Buffer(torch.tensor(after.signs).float(), persistent=False)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        image = self.weight.flatten().index_select(0, self.twins.flatten()).view_as(self.weight)
        weight = (self.weight + image * self.signs) / 2
        bias = (self.bias + self.bias.index_select(0, self.bias_twins) * self.bias_signs) / 2
        return torch.nn.functional.linear(inputs, weight, bias)


def mirrored_mlp(
    _inputs: int, _outputs: int, *, before: Mirror, after: Mirror, hidden: Sequence[int]
) -> torch.nn.Sequential:
    """Each hidden unit's twin is the one as far from the layer's other end."""
    inner = [Mirror(np.arange(width)[::-1].copy(), np.ones(width)) for width in hidden]
    layers: list[torch.nn.Module] = []
    for mirrors in itertools.pairwise([before, *inner, after]):
        layers += [MirroredLinear(*mirrors), torch.nn.ELU()]
    return torch.nn.Sequential(*layers[:-1])


class MirroredModel(MLPModel):  # type: ignore[misc]
    """rsl-rl's MLP, with mirrored layers and with statistics that are their own mirror image."""

    def __init__(
        self, *args: Any, before: Mirror, after: Mirror, hidden_dims: Sequence[int], **kwargs: Any
    ) -> None:
        network = {
            "class_name": mirrored_mlp,
            "before": before,
            "after": after,
            "hidden": hidden_dims,
        }
        super().__init__(*args, network_cfg=network, **kwargs)
        self._before = before

    def update_normalization(self, obs: TensorDict) -> None:
        if self.obs_normalization:
            seen = torch.cat([obs[group] for group in self.obs_groups], dim=-1)
            self.obs_normalizer.update(torch.cat([seen, mirror_image(seen, self._before)]))


def mirror_image(values: torch.Tensor, mirror: Mirror) -> torch.Tensor:
    order = torch.as_tensor(mirror.order, device=values.device)
    return values.index_select(-1, order) * values.new_tensor(mirror.signs)
