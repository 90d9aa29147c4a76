"""How the network's outputs and the trees' are mixed."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from keras import ops
from scipy import special

SHARES = np.linspace(0, 0.99, 21)
# Below this share, trees are not worth the time that they take to run.
MIN_SHARE = 0.1
# Held-out rows were also used to stop each part's training, so their word counts for less.
TRUST = 0.5
SCALES = np.geomspace(0.25, 1.5, 25)
MAX_LOGITS = 50_000


@dataclasses.dataclass(frozen=True)
class Blend:
    tree_share: float = 0.5
    # How far from the trees the network is believed. On an extreme row it can be far off.
    reach: float = 1e30

    @classmethod
    def for_numbers(cls, network: np.ndarray, trees: np.ndarray, targets: np.ndarray) -> Self:
        """From both parts' outputs for held-out rows."""

        def surprise(blend: Blend) -> float:
            errors = np.array(blend(network, trees))[:, 0] - targets
            return len(targets) / 2 * np.log(np.mean(errors**2) + 1e-30)

        return cls(reach=2 * float(np.quantile(np.abs(network - trees), 0.98)))._likely(surprise)

    @classmethod
    def for_classes(cls, network: np.ndarray, trees: np.ndarray, labels: np.ndarray) -> Self:
        """The blend is calibrated later, so each share is tried at its best scale."""
        step = -(-network.size // MAX_LOGITS)
        network, trees, labels = network[::step], trees[::step], labels[::step]

        def surprise(blend: Blend) -> float:
            logs = special.log_softmax(SCALES[:, None, None] * np.array(blend(network, trees)), 2)
            return -logs[:, np.arange(len(labels)), labels].sum(1).max()

        return cls()._likely(surprise)

    def __call__(self, network: Any, trees: Any) -> Any:
        return ops.clip(network - trees, -self.reach, self.reach) * (1 - self.tree_share) + trees

    def _likely(self, surprise: Callable[[Blend], float]) -> Self:
        """The mean of all shares, each weighed by its likelihood. With few rows it is near a half.

        `surprise` is the negative log-likelihood of the held-out rows.
        """
        blends = [dataclasses.replace(self, tree_share=share) for share in SHARES.tolist()]
        surprises = np.array([surprise(blend) for blend in blends])
        share = np.average(SHARES, weights=np.exp(TRUST * (surprises.min() - surprises)))
        return dataclasses.replace(self, tree_share=float(share))
