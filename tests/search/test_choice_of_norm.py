"""Beyond the plane, the chosen norm keeps the ball on which the Euclidean distance is known to fall."""

from itertools import permutations, product

import numpy as np
import pytest

import certify

NAMES, STEP = ["x0", "x1", "y0", "y1"], 0.05


@pytest.mark.parametrize("seed", range(4))
def test_a_fitted_norm_does_not_cost_the_ball_of_the_triangle_inequality(seed):
    """With F = Jz + T[z, z], a step shrinks |z| by |I - sJ| + s |T| |z|, where T is unfolded into a matrix."""
    random = np.random.default_rng(seed)
    coupling, cubic = random.uniform(-2, 2, (2, 2)).round(2), random.uniform(-0.1, 0.1, (4, 4, 4)).round(3)
    terms = [f"({coupling[i, j]})*x{i}*y{j}" for i, j in product(range(2), repeat=2)]
    terms += [f"({cubic[at]})*{'*'.join(NAMES[i] for i in at)}" for at in product(range(4), repeat=3)]
    problem = certify.Problem(f"(x0^2 + x1^2 - y0^2 - y1^2)/2 + {' + '.join(terms)}", NAMES[:2], NAMES[2:])
    jacobian = np.block([[np.eye(2), coupling], [-coupling.T, np.eye(2)]])
    tensor = sum(cubic.transpose(order) for order in permutations(range(3))) / 2
    fall = 1 - np.linalg.norm(np.eye(4) - STEP * jacobian, 2)
    radius = fall / (STEP * np.linalg.norm(tensor.reshape(4, 16), 2))
    rays = random.normal(size=(200, 4))
    starts = 0.8 * radius * rays / np.linalg.norm(rays, axis=1, keepdims=True)
    guarantees = certify.check(problem, method="gda", step=STEP, start=starts[0], time_limit=10).guarantees
    assert np.any([guarantee.covers(starts) for guarantee in guarantees], axis=0).all()
