"""The problem as it was understood, and its calculus."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from flint import fmpq

from certify.algebra.ranges import Range
from certify.derivation import Derivation, derive, expression_latex, name_latex, to_latex
from certify.derivation.equations import Equation
from certify.derivation.symbols import declared_names
from certify.errors import InputError, Unsupported
from certify.model.model import Model
from certify.problem import Problem
from certify.problem.numbers import Array
from certify.problem.records import Constraint, Interval, Variable
from certify.report import prose
from certify.report.content.regions import interval_latex, is_feasible_set
from certify.report.document import Block, Code, Display, Inline, Items, Line, Math, Paragraph, joined
from certify.report.linebreaks import LINE, equation, width

_MOST_ROWS, _MOST_NAMES, _MOST_ENTRIES, _MOST_EQUATIONS = 48, 12, 16, 12
_OUR_NAMES = {*"ABCDFIJKMNPQRTUVWZchkpqrsuvwxyz", "alpha", "beta", "eta", "lambda", "rho"}
_DATA = " (data)"
_CONVENTIONS = {
    "{sum}": "sum adds up the entries",
    "{mean}": "mean averages over entries",
    "{softplus}": r"$\operatorname{softplus}(t) = \log(1 + e^t)$",
    "{sigmoid}": r"$\operatorname{sigmoid}(t) = 1/(1 + e^{-t})$",
    "{relu}": r"$\operatorname{relu}(t) = \max(t, 0)$",
    "{xlogx}": r"$\operatorname{xlogx}(t) = t \log t$",
    "{softmax}": r"$\operatorname{softmax}(t)_i = e^{t_i} / \sum_j e^{t_j}$",
    "{logsumexp}": r"$\operatorname{logsumexp}(t) = \log \sum_i e^{t_i}$",
}
# The keys of the equations that a report takes from a derivation. Each group is aligned by itself.
_DERIVATIVES = (("abbreviation", "F", "A", "B", "C", "J"), ("envelope_hessian", "schur_x", "schur_y"))
_LARGEST_VALUE = 160  # symbols


def statement(model: Model) -> list[Block]:
    problem = model.problem
    sides = [_first([[Math(_membership(v))] for v in variables]) for variables in (problem.min, problem.max)]
    opening = ["Minimise over ", *sides[0], " and maximise over ", *sides[1], " the objective ", Math("L")]
    if not model.has_objective:
        opening = ["The variables are ", *sides[0], " and ", *sides[1], ". There is no objective: methods step along "]
        opening += [Math("-F"), ", where the vector field ", Math("F"), " has these components"]
    formulas = dict(_formulas(problem))
    fitted = {left: equation(left, right, most=_MOST_ROWS, indent=8) for left, right in formulas.items()}
    rows = [row for found in list(fitted.values())[:_MOST_NAMES] for row in found]
    blocks: list[Block] = [Paragraph([*opening, ":" if rows else "."]), *_displays(rows)]
    facts: list[Line] = []
    if missing := [[Math(left)] for place, left in enumerate(fitted) if not fitted[left] or place >= _MOST_NAMES]:
        facts.append(["Too long to print, and given in the certificate: ", *_first(missing), "."])
    conventions = [text for name, text in _CONVENTIONS.items() if any(name in row for _, row in rows)]
    if any("@" in node.text for node in (*problem.expressions, *problem.definitions.values())):
        conventions.insert(0, "a dot between arrays is a matrix product, and all else acts entry by entry")
    if conventions:
        facts.append(prose.authored(f"Here {'; '.join(conventions)}."))
    if values := [_constant(name, value) for name, value in problem.constants.items()]:
        stored = " The certificate holds the data." * any(_DATA in value for value in values)
        facts.append(["Constants: ", *_first(values), f".{stored}"])
    if ranges := [[Math(rf"{name_latex(name)} \in {_interval(side)}")] for name, side in problem.ranges.items()]:
        facts.append(["Each result holds for every fixed ", *_first(ranges), "; the solution may move with it."])
    if problem.constraints:
        facts.append(["Feasible set ", Math("Z"), ": ", *_first(list(_constraints(problem))), "."])
    return [*blocks, Items([*facts, _region(model)])]


def _first(lines: Sequence[Line]) -> list[Inline]:
    return joined(lines if len(lines) <= _MOST_NAMES else [*lines[:_MOST_NAMES], [f"{len(lines) - _MOST_NAMES} more"]])


def _displays(rows: Sequence[tuple[str, str]]) -> list[Block]:
    """A display cannot break across pages, so a long one is cut up."""
    return [Display(rows[start : start + _MOST_EQUATIONS]) for start in range(0, len(rows), _MOST_EQUATIONS)]


def _space(shape: tuple[int, ...]) -> str:
    return r"\mathbb{R}" + ("^{" + r" \times ".join(map(str, shape)) + "}" if shape else "")


def _membership(variable: Variable) -> str:
    return rf"{name_latex(variable.name)} \in {_space(variable.shape)}"


def _formulas(problem: Problem) -> Iterator[tuple[str, str]]:
    for variable, entry in zip(problem.min + problem.max, problem.field or ()):
        yield f"F_{{{name_latex(variable.name)}}}", expression_latex(entry)
    if problem.objective is not None:
        yield "L" if "L" not in declared_names(problem) else r"\text{objective}", expression_latex(problem.objective)
    for name, function in problem.functions.items():
        yield f"{name_latex(name)}({', '.join(map(name_latex, function.parameters))})", expression_latex(function.body)
    for name, definition in problem.definitions.items():
        yield name_latex(name), expression_latex(definition)


def _constant(name: str, value: Array) -> Line:
    if not value.shape:
        return [Math(prose.equals(name_latex(name), value[()]))]
    if value.size <= _MOST_ENTRIES and value.ndim <= 2 and value.shape[-1] <= 8:
        texts = [[prose.exact(entry) for entry in row] for row in value.reshape(-1, value.shape[-1])]
        body = r" \\ ".join(" & ".join(row) for row in texts)
        entries = rf"\begin{{bmatrix}} {body} \end{{bmatrix}}" if value.ndim == 2 else f"({', '.join(texts[0])})"
        if width(latex := f"{name_latex(name)} = {entries}") < LINE / 2:
            return [Math(latex)]
    return [Math(rf"{name_latex(name)} \in {_space(value.shape)}"), _DATA]


def _interval(side: Interval) -> str:
    return interval_latex(side.inner_lower, side.inner_upper)


def _boxes(variable: Variable, sides: Sequence[Range]) -> list[Line]:
    name = name_latex(variable.name)
    if len(set(sides)) > 1:
        entries = (entry[len(variable.name) + 1 : -1] for entry in variable.coordinates)
        return [[Math(rf"{{{name}}}_{{{index}}} \in {interval_latex(*side)}")] for index, side in zip(entries, sides)]
    if sides[0] == (None, None):
        return []
    return [[Math(rf"{name} \in {interval_latex(*sides[0])}" + _space(variable.shape).removeprefix(r"\mathbb{R}"))]]


def _region(model: Model) -> Line:
    """A constrained variable that the problem's region leaves out is examined wherever it is feasible."""
    problem, box, parts = model.problem, iter(model.inner_box), []
    if is_feasible_set(model):
        return prose.authored("The region $R$ that was examined is all of $Z$.")
    curved = {constraint.variable: constraint for constraint in problem.examined_sets}
    for variable in problem.min + problem.max:
        sides = [next(box) for _ in range(variable.size)]
        parts += [_curved_set(curved[variable.name])] if variable.name in curved else _boxes(variable, sides)
    for test in map(expression_latex, problem.where):
        parts.append([Math(test)] if width(test) < LINE else ["an inequality that is too long to print"])
    if not parts:
        return prose.authored("The region $R$ is the whole space.")
    is_free = any(side == (None, None) for side in model.inner_box[: model.size])
    scope = "It is the set that was examined, not a constraint."
    return ["Region ", Math("R"), ": ", *_first(parts), ", with the other variables free" * is_free, f". {scope}"]


def _curved_set(constraint: Constraint) -> Line:
    name = name_latex(constraint.variable)
    if constraint.kind == "ball":
        return [Math(rf"\|{name}\| \le {prose.exact(fmpq(constraint.radius))}")]
    return [Math(name), " in the probability simplex"]


def _constraints(problem: Problem) -> Iterator[Line]:
    variables = {variable.name: variable for variable in problem.min + problem.max}
    for constraint in problem.constraints:
        if constraint.kind == "box":
            sides = [(side.inner_lower, side.inner_upper) for side in constraint.box]
            yield from _boxes(variables[constraint.variable], sides)
        else:
            yield _curved_set(constraint)


def clashing_names(problem: Problem) -> list[str]:
    """The problem's names that the rest of a report gives another meaning. Those of its own method keep theirs."""
    names = declared_names(problem) - set(problem.method.numbers if problem.method else ())
    names -= {own for own, side in zip("xy", (problem.min, problem.max)) if [one.name for one in side] == [own]}
    return sorted(names & _OUR_NAMES)


def _derivation(problem: Problem) -> Derivation | None:
    try:
        return derive(problem)
    except (InputError, Unsupported):
        return None


def _sides(derived: Equation) -> list[str]:
    return [to_latex(side) for side in derived.sides(_LARGEST_VALUE)]


def hessian_blocks(problem: Problem) -> list[Block]:
    """They go on one line, where they fit, so that an identity can be checked by hand."""
    if (derivation := _derivation(problem)) is None:
        return []
    found = [one for one in derivation.equations if one.key in ("abbreviation", "A", "B", "C")]
    if [one.left_latex for one in found] != ["A", "B", "C"] or not all(sides := list(map(_sides, found))):
        return []
    latex = r", \qquad ".join(f"{name} = {value}" for name, (value,) in zip("ABC", sides))
    return [Paragraph(["For this objective,"]), Display([("", f"{latex}.")])] if width(latex) < LINE else []


def derivatives(problem: Problem) -> list[Block]:
    if (derivation := _derivation(problem)) is None:
        return []
    notation = ["In this section, the problem's own names keep their meaning."] * bool(clashing_names(problem))
    if clashes := [name for name in "FABCJ" if name in declared_names(problem)]:
        notation.append(f"As it has its own {', '.join(f'${name}$' for name in clashes)}, ours takes a subscript.")
    if problem.objective is not None:
        notation.append(
            r"A superscript $+$ means a value at the proximal point $z^+$, where $F(z^+) + \eta(z^+ - z) = 0$."
        )
    blocks: list[Block] = [Paragraph(prose.authored(" ".join(notation)))] if notation else []
    omitted: list[Line] = []
    for keys in _DERIVATIVES:
        rows: list[tuple[str, str]] = []
        for derived in (one for one in derivation.equations if one.key in keys):
            left, has_room = derived.left_latex, len(rows) < 2 * _MOST_EQUATIONS
            found = equation(left, *_sides(derived), indent=max(width(left), 10)) if has_room else []
            rows += found
            omitted += [] if found else [[Math(left)]]
        blocks += _displays(rows)
    notes = [part for note in derivation.remarks for part in (*prose.typeset(note), " ")]
    if omitted:
        notes += ["Too long to print here: ", *_first(omitted), ". ", Code("certify derive"), " gives more."]
    return blocks + [Paragraph(notes)] * bool(notes)
