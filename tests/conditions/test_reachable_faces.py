"""The faces on which a proximal step can land, against docs/theory/constraints.md worked by hand."""

import pytest
from flint import fmpq

from certify.algebra.polynomial import Poly
from certify.conditions import faces as faces_module
from certify.conditions.faces import faces, feasible_region
from certify.errors import Unsupported
from certify.model.model import Model
from certify.problem import Problem

# The slope of these is -8 below -1/4, then 0, and 6 above 1/2.
KINKS = "3*relu(2*{0} - 1) + 2*relu(-4*{0} - 1)"


def faces_of(objective, minimised="x", maximised="y", **constraints):
    model = Model(Problem(objective, min=minimised, max=maximised, constraints=constraints))
    return faces(model, model.feasible_box, fmpq(4))


@pytest.mark.parametrize("side", ["min", "max"])
def test_a_face_is_reached_exactly_where_some_subgradient_leads_back_into_the_box(side):
    """For u in [-1, 1] and F_u = v, a step lands on u when 4(-1 - u) <= v + s <= 4(1 - u)."""
    sign, names = ("", "uv") if side == "min" else ("-", "vu")
    found = faces_of(f"{sign}(u*v + {KINKS.format('u')})", *names, u=[-1, 1])
    held, other = names.index("u"), names.index("v")
    reached = {face.region.box[held]: face.region.box[other] for face in found if held not in face.free}
    assert reached == {
        (fmpq(-1, 4),) * 2: (-3 - 0, 5 + 8),
        (fmpq(1, 2),) * 2: (-6 - 6, 2 - 0),
        (fmpq(-1),) * 2: (0 + 8, None),
        (fmpq(1),) * 2: (None, 0 - 6),
    }
    assert [face.region.box[other] for face in found if held in face.free] == [(-8 - 6, 8 + 8)]


def test_a_kink_outside_the_box_or_at_its_end_is_no_further_face():
    found = faces_of(f"x*y + {KINKS.format('x')}", x=[0, "1/2"])
    assert [face.ends for face in found] == [(), ((0, 0),), ((0, 1),)]


def test_a_cut_is_kept_only_if_all_its_coordinates_can_be_subdivided():
    assert faces_of("x*y", x=[-1, 1])[0].region.where
    assert not any(face.region.where for face in faces_of("x*sum(y)", maximised="y[2]", x=[-1, 1]))


def test_every_end_and_every_kink_counts_toward_the_limit(monkeypatch):
    objective, box = f"x*y + {KINKS.format('x')}", {"x": [-1, 1], "y": [0, "inf"]}
    monkeypatch.setattr(faces_module, "MAX_BREAKS", 2 + 3)
    assert faces_of(objective, **box)
    monkeypatch.setattr(faces_module, "MAX_BREAKS", 2 + 3 - 1)
    with pytest.raises(Unsupported, match="too many to check"):
        faces_of(objective, **box)


def test_the_feasible_region_of_a_ball_leaves_out_the_corners_of_its_box():
    problem = Problem("sum(x)*y", min="x[2]", max="y", constraints={"x": {"ball": 2}, "y": {"ball": 3}})
    region = feasible_region(Model(problem))
    first, second = Poly.generator(0), Poly.generator(1)
    assert region.box == ((-2, 2), (-2, 2), (-3, 3))
    assert region.where == (4 - first * first - second * second,)
