"""A method's step where F is linear and no projection acts, in floats."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from certify.algebra.functions import Floats
from certify.algebra.rounding import float_nearest
from certify.methods.scheme import Call, Scheme, Weights


def spectral_radii(scheme: Scheme, jacobians: Any, split: int, count: int = 1) -> Floats:
    """The step's greatest spectral radius over the Jacobians, for each of the `count` settings in its weights.

    The min player has the first `split` coordinates.
    """
    size = jacobians.shape[-1]
    state = np.split(np.eye(size * scheme.slots), scheme.slots)
    shape = (count, len(jacobians), size, size * scheme.slots)
    blocks = [np.broadcast_to(block, shape) for block in scheme.run(state, _Matrices(jacobians, split))]
    matrices = np.nan_to_num(np.concatenate(blocks, axis=2), nan=1e100, posinf=1e100, neginf=-1e100)
    values = matrices[..., 0] if matrices.shape[-1] == 1 else np.linalg.eigvals(matrices)
    return np.abs(values).max(axis=(1, 2), initial=0.0)


def treats_players_alike(scheme: Scheme) -> bool:
    combinations = (*scheme.outputs, *(one for call in scheme.calls for one in call.inputs))
    return all(np.array_equal(_floats(x), _floats(y)) for one in combinations for x, y in one.values())


@dataclass
class _Matrices:
    """Runs a scheme on values with the axes (settings, Jacobians, rows, state), which gives the step's own matrix."""

    jacobians: Any
    split: int

    def combine(self, terms: Sequence[tuple[Weights, Any]]) -> Any:
        of_min_player = (np.arange(self.jacobians.shape[-1]) < self.split)[:, None]
        return sum(np.where(of_min_player, *map(_floats, weights)) * value for weights, value in terms)

    def call(self, call: Call, inputs: Sequence[Any]) -> Any:
        if call.oracle == "prox" and call.setting:
            identity = np.eye(self.jacobians.shape[-1])
            return np.linalg.pinv(identity + self.jacobians / _floats(call.setting[0])) @ inputs[0]
        return self.jacobians @ inputs[0] if call.oracle == "F" else inputs[0]


def _floats(weight: Any) -> Floats:
    return np.reshape(weight if isinstance(weight, np.ndarray) else float_nearest(weight), (-1, 1, 1, 1))
