"""What the provers' steps cost, in units of work, estimated from counts.

The coefficients were fitted to CPU times on the examples, with a unit of 0.7 s. Most steps are within a factor of two.
"""

from __future__ import annotations

from certify.checker.rules.rows import data_sums
from certify.conditions.curvature import HessianMonotone
from certify.model.graph import GraphField
from certify.model.graph_function import GraphFunction
from certify.model.model import Model
from certify.model.task import Task

STEP_WORK = 1e-3  # the overhead of one batch of array operations, or of one small exact check
FIRST_CELLS = 64  # in a round of subdivision, beyond the plane
EASY_AXES = 3  # In no more coordinates than this, subdivision meets any tolerance quickly.
_SAMPLED_OPERATIONS = 1e8
_ROW_FEATURES = 10  # A data row's exponentials and logarithms take as long as this many features.
_ROW_OPERATIONS = 25  # The same, in float operations.


def data_rows(model: Model) -> int:
    """Those whose functions the field's own count of its cost leaves out."""
    ridges = () if isinstance(model.field, GraphField) else data_sums(model.objective).values()
    return sum(len(ridge.data) for ridge in set(ridges))


def field_operations(model: Model) -> float:
    """For one value of F."""
    return model.field.cost + _ROW_OPERATIONS * data_rows(model)


def affordable(model: Model, count: int) -> int:
    """How many of this many sample points to evaluate. With much data, each takes milliseconds."""
    return min(count, max(int(_SAMPLED_OPERATIONS / (field_operations(model) + 1)), 2))


def combination_work(task: Task, count: int) -> float:
    """Evaluating one weighted sum of the Hessian's entries at this many points."""
    return STEP_WORK / 5 + count * 3e-9 * (_terms(task) + _data(task, 1))


def gradient_work(task: Task, count: int) -> float:
    """Evaluating the gradient of a graph at this many points."""
    assert isinstance(task.function, GraphFunction)
    return count * 1e-9 * task.function.field.cost


def point_work(task: Task, count: int) -> float:
    """Evaluating the pencil and its eigenvalues in floats at this many points."""
    size = task.n + task.m
    arithmetic = _products(task) * (8e-8 * size**2 + 2e-10 * size**3) + 7e-9 * (_terms(task) + _data(task, 1))
    return STEP_WORK / 3 + count * (2e-6 + arithmetic)


def cell_work(task: Task, count: int, coefficients: int) -> float:
    """Enclosing the pencil on this many cells, where one row of it has this many affine coefficients."""
    arithmetic = _products(task) * (2.2e-8 * (task.n + task.m) * coefficients + 1.2e-8 * _terms(task))
    return _products(task) * STEP_WORK + count * (2e-6 * (task.n + task.m) + arithmetic + 9e-8 * _data(task, 2))


def exact_work(task: Task) -> float:
    """One pass over the Hessian's entries in rational arithmetic."""
    if not task.function.is_expanded:
        return STEP_WORK
    return STEP_WORK + 1e-6 * (task.n + task.m) ** 2 + 1e-5 * _terms(task) + 6e-7 * _data(task, 2)


def _products(task: Task) -> int:
    """Conditions that are not monotone in the Hessian multiply it by itself or by further derivatives."""
    return 1 if isinstance(task.condition, HessianMonotone) else 2


def _terms(task: Task) -> int:
    function = task.function
    if isinstance(function, GraphFunction):  # as many terms as would take as long
        return int(function.field.cost * min(function.size, 200) ** 0.5 / 7)
    return function.cached("Hessian terms", lambda: sum(len(poly.terms) for poly in function.varying(2).values()))


def _data(task: Task, power: int) -> int:
    """Data rows, each counted with this power of its number of features."""

    def count() -> int:
        ridges = data_sums(task.function).values()
        return sum(len(ridge.data) * (len(ridge.features) ** power + _ROW_FEATURES) for ridge in ridges)

    return task.function.cached(("data entries", power), count)
