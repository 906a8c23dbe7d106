"""`derive`: the field, the Hessian blocks, the saddle envelope, the Schur expressions and the O(s) ODEs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sympy

from certify.derivation.abbreviations import abbreviate
from certify.derivation.blocks import Blocks, Part, build_blocks
from certify.derivation.equations import Equation, as_json, as_latex, as_text
from certify.derivation.formulas import formulas, placeholders, write_out
from certify.derivation.lowering import rational
from certify.derivation.printing import to_latex, to_text
from certify.derivation.symbols import Symbols
from certify.derivation.tidying import size
from certify.errors import InputError, Unsupported
from certify.problem import Problem, parse_number
from certify.problem.messages import place

# Sizes, as `tidying.size` counts them, past which a value gives way to its formula or to a sentence.
_NOTEBOOK, _TERMINAL, _JSON = 320, 2500, 50_000
_WRITTEN_OUT_COORDINATES, _WRITTEN_OUT_BLOCKS, _SHOWN_BESIDE_FORMULA = 4, 600, 300
_MOST_PARTS = 36  # Past this many pairs of variables, the zero ones are left out.

_BLOCKS = "Hessian blocks"
_PROX = "Saddle envelope, at the prox point"
_LAYOUT = {  # formula: title, and the left-hand side as text and as LaTeX
    "envelope_gradient": (_PROX, "gradient", r"\nabla L_{\eta}"),
    "envelope_hessian": (_PROX, "Hessian", r"\nabla^{2} L_{\eta}"),
    "schur_x": ("Schur expressions", "S_x", "S_{x}"),
    "schur_y": ("Schur expressions", "S_y", "S_{y}"),
    "gda_ode": ("O(s) ODE of GDA", "dz/dt", r"\dot{z}"),
    "ppm_ode": ("O(s) ODE of PPM and EGM", "dz/dt", r"\dot{z}"),
    "agda_ode": ("O(s) ODE of AGDA", "dz/dt", r"\dot{z}"),
    "M11": ("AGDA matrix, which is symmetric", "M11", "M_{11}"),
    "M12": ("AGDA matrix, which is symmetric", "M12", "M_{12}"),
    "M22": ("AGDA matrix, which is symmetric", "M22", "M_{22}"),
}


@dataclass(frozen=True, repr=False, eq=False)
class Derivation:
    """sympy objects, in real symbols. Scalar `[let]` values are substituted; data and ranges stay symbols.

    F, A, B and C are explicit matrices, or a `FunctionMatrix` of entries if a variable is a long array. The others are
    explicit for up to four coordinates with short blocks, and else unevaluated: substitute a point, then `.doit()`.
    For a problem that gives its field, there are only F, J and the ODEs of "gda" and "ppm"; the rest are None.
    """

    objective: Any
    variables: Mapping[str, Any]  # by name: a Symbol, or an IndexedBase
    prox: Mapping[str, Any]  # the same for the prox point z+, which solves F(z+) + eta (z+ - z) = 0
    eta: Any  # a positive symbol, or the value given
    step: Any
    F: Any  # (L_x, -L_y)
    A: Any  # L_xx
    B: Any  # L_xy
    C: Any  # -L_yy
    J: Any  # the Jacobian of F
    envelope_gradient: Any  # in the symbols of `prox`
    envelope_hessian: Any  # likewise
    schur_x: Any
    schur_y: Any
    odes: Mapping[str, Any]  # dz/dt for "gda", "ppm" (which is EGM's too) and "agda"
    agda_matrix: Any
    equations: tuple[Equation, ...]
    definitions: tuple[str, ...]  # sentences that define the symbols
    remarks: tuple[str, ...]  # sentences on how to read the formulas, and where they hold

    @property
    def notes(self) -> tuple[str, ...]:
        return self.definitions + self.remarks

    def text(self) -> str:
        cut = any(
            _TERMINAL < size(equation.value) <= _JSON for equation in self.equations if equation.value is not None
        )
        return as_text(self.equations, self.notes + ("The JSON output holds longer formulas too.",) * cut, _TERMINAL)

    def latex(self) -> str:
        """One `aligned` environment, for math mode with amsmath."""
        return as_latex(self.equations, self.notes, _TERMINAL)

    def to_json(self) -> dict[str, Any]:
        return {
            "eta": to_text(self.eta),
            "step": to_text(self.step),
            "equations": [as_json(equation, _JSON) for equation in self.equations],
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return self.text()

    def _repr_latex_(self) -> str:
        return f"$$\n{as_latex(self.equations, self.notes, _NOTEBOOK)}\n$$"


def derive(problem: Problem, eta: object = None, step: object = None) -> Derivation:
    """The calculus of a problem. `eta` and `step` stay symbols unless they are given."""
    symbols = Symbols(problem)
    parameters = _parameter("eta", eta, symbols.fresh("eta")), _parameter("step", step, symbols.fresh("s"))
    try:
        return _derive(problem, symbols, *parameters)
    except RecursionError:
        raise Unsupported("the objective is nested too deeply for sympy to differentiate.") from None


def _parameter(option: str, value: object, name: str) -> Any:
    if value is None:
        return sympy.Symbol(name, positive=True)
    with place(option):
        number = parse_number(value)
        if number <= 0:
            raise InputError(f"it must be positive, not {number}.")
    return rational(number)


def _derive(problem: Problem, symbols: Symbols, eta: Any, step: Any) -> Derivation:
    blocks = build_blocks(problem, symbols)
    matrices = blocks.matrices
    named = placeholders(symbols, *(sum(variable.size for variable in side) for side in (problem.min, problem.max)))
    general = formulas(named, eta, step)
    small = (
        not blocks.parts
        and matrices["F"].rows <= _WRITTEN_OUT_COORDINATES
        and sum(size(matrix) for matrix in matrices.values()) <= _WRITTEN_OUT_BLOCKS
    )
    fill = write_out if small else lambda formula, values: formula.xreplace(values)
    here = {named[name]: matrix for name, matrix in matrices.items()}
    equations = list(_block_equations(blocks, named))
    keys = ["gda_ode", "ppm_ode"]
    if not problem.field:
        keys = list(_LAYOUT)
        here[named["J"]] = fill(general["J"], here)
        moved = {symbols.variables[name]: symbol for name, symbol in symbols.prox.items()}
        here |= {named[f"{name}_prox"]: here[named[name]].xreplace(moved) for name in "FJ"}
        equations = abbreviate(
            [Equation("objective", "Objective", "L", "L", None, blocks.objective), *equations], symbols
        )
        equations.append(Equation("J", _BLOCKS, named["J"].name, to_latex(named["J"]), general["J"], None))
    values = {key: fill(general[key], here) for key in keys}
    for key, value in values.items():
        shown = value if small and size(value) <= _SHOWN_BESIDE_FORMULA else None
        equations.append(Equation(key, *_LAYOUT[key], general[key], shown))
    return Derivation(
        objective=blocks.objective,
        variables=symbols.variables,
        prox=symbols.prox,
        eta=eta,
        step=step,
        **{name: here.get(named[name]) for name in "FABCJ"},
        envelope_gradient=values.get("envelope_gradient"),
        envelope_hessian=values.get("envelope_hessian"),
        schur_x=values.get("schur_x"),
        schur_y=values.get("schur_y"),
        odes={key.removesuffix("_ode"): value for key, value in values.items() if key.endswith("_ode")},
        agda_matrix=None if problem.field else _agda_matrix(values, small),
        equations=tuple(equations),
        definitions=tuple(_definitions(problem, named, eta, step)),
        remarks=tuple(_remarks(problem, blocks)),
    )


def _agda_matrix(values: Mapping[str, Any], is_explicit: bool) -> Any:
    matrix = sympy.BlockMatrix([[values["M11"], values["M12"]], [sympy.Transpose(values["M12"]), values["M22"]]])
    return matrix.as_explicit() if is_explicit else matrix


def _block_equations(blocks: Blocks, named: Mapping[str, Any]) -> Iterator[Equation]:
    for key, matrix in blocks.matrices.items():
        title = {"F": "Field", "J": "Field Jacobian"}.get(key, _BLOCKS)
        text, latex = named[key].name, to_latex(named[key])
        parts = blocks.parts.get(key, ())
        if not parts:
            yield Equation(key, title, text, latex, None, matrix)
        elif len(parts) == 1 and (diagonal := _diagonal(parts[0])) is not None:
            yield Equation(key, title, text, latex, None, diagonal)
        else:
            for part in (part for part in parts if part.rule != 0 or len(parts) <= _MOST_PARTS):
                left_text = f"{text}[{', '.join(map(to_text, part.entries))}]"
                left_latex = rf"{latex}\left[{', '.join(map(to_latex, part.entries))}\right]"
                yield Equation(key, title, left_text, left_latex, None, part.rule)


def _diagonal(part: Part) -> Any:
    """diag(...) if the part is a square block that is zero off its diagonal, else None."""
    if len({getattr(entry, "shape", ()) for entry in part.entries}) > 1 or not part.entries[0].is_Indexed:
        return None
    row, column = (entry.indices for entry in part.entries)
    deltas = [sympy.KroneckerDelta(i, j) for i, j in zip(row, column)]
    if part.rule == 0 or any(part.rule.xreplace({delta: 0}) != 0 for delta in deltas):
        return None
    return sympy.Function("diag")(part.rule.xreplace(dict(zip(column, row))))


def _definitions(problem: Problem, named: Mapping[str, Any], eta: Any, step: Any) -> Iterator[str]:
    F, A, B, C, J, F_prox, J_prox = (symbol.name for symbol in named.values())
    if problem.field:
        yield f"{J} is the Jacobian of {F} in z, the min and then the max variables. The step is {to_text(step)}."
        yield "The problem has no objective, and so no Hessian, saddle envelope or Schur expressions."
    else:
        yield (
            f"With z = (x, y) the min and max variables, {F} = (L_x, -L_y), {A} = L_xx, {B} = L_xy and {C} = -L_yy. "
            f"The prox parameter is {to_text(eta)}, and the step is {to_text(step)}."
        )
        yield (
            f"{F_prox} and {J_prox} are {F} and {J} at the prox point z_prox, which solves "
            f"{F}(z_prox) + {to_text(eta)} (z_prox - z) = 0. "
            f"The envelope and the Schur expressions need {to_text(eta)} to exceed rho."
        )


def _remarks(problem: Problem, blocks: Blocks) -> Iterator[str]:
    if blocks.parts:
        yield "The brackets after a matrix give the row and the column of an entry. Indices start at 0."
    if any(matrix.has(sympy.KroneckerDelta, sympy.Piecewise, sympy.Heaviside) for matrix in blocks.matrices.values()):
        yield "A condition in square brackets is 1 where it holds and 0 elsewhere."
    if blocks.has_joins:
        what = "field" if problem.field else "objective"
        yield f"The {what} is piecewise: these formulas hold away from the joins, and say nothing about kinks there."
    if problem.constraints:
        yield "These formulas leave out the constraints: they hold where none is active."
