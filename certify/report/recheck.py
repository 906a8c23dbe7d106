"""Writes a standalone script that checks a certificate's claims a second time, with sympy and none of our code.

The script's fixed text is recheck.py.txt. There, a line `#: name` starts a part that is kept only if it is needed.
"""

from __future__ import annotations

import re
from importlib.resources import files
from pprint import pformat
from typing import Any

from certify.checker.certificate import Certificate
from certify.errors import InputError, Unsupported
from certify.model.model import Model
from certify.provers.sos.identities import is_polynomial
from certify.report.recheck_claims import Covered, ScriptClaims
from certify.report.recheck_text import ScriptNotation

_WIDTH = 120
_ON_SQUARES = (
    "# A square is (factors, b, unit, rows): Q is the unit times the symmetric matrix with that lower triangle.\n"
)


def _require_recheckable(model: Model) -> None:
    if not (model.is_expanded and model.objective.is_expanded):
        raise InputError("the second check needs the problem written out term by term, and it is too large for that")
    if not is_polynomial(model):
        raise InputError("the second check treats only polynomial problems with rational coefficients")
    if any(low is not None and low == high for low, high in model.region.box):
        raise InputError("the second check needs a region in which no coordinate is fixed")


def script(certificate: Certificate, time_limit: float | None = None) -> str:
    """The certificate is verified first. Raises `InputError` if the script could check none of its claims."""
    if not certificate.claims:
        raise InputError("nothing was proved, so there is nothing for a second check")
    model, _ = certificate.recheck()
    _require_recheckable(model)
    claims, covered, omitted = ScriptClaims(model, certificate, time_limit), dict[int, Covered](), []
    for label, claim in enumerate(certificate.claims, 1):
        try:
            covered[label] = claims.cover(claim)
        except Unsupported as reason:
            omitted.append(f"claim {label} ({claim.describe(model)}): {reason}")
        else:
            omitted += [f"in claim {label}, {part}: {why}" for part, why in covered[label].left_out]
    if not covered:
        raise InputError(f"the second check would cover nothing. It omits {omitted[0]}")
    notation, kinds = ScriptNotation(model), sorted({one.kind for one in covered.values()})
    identities = [{"for": one.name, **notation.identity(one.task, one.bound, one.proof)} for one in claims.identities]
    data = {
        "problem": _problem(model, notation, claims, covered, omitted),
        "identities": _ON_SQUARES + _assignment("IDENTITIES", identities),
    }
    needed = {"all", "objective" if model.has_objective else "field", *kinds, *(["ball"] if kinds != ["bound"] else [])}
    head, *parts = re.split(
        r"^#: (\w+)\n", files(__package__).joinpath("recheck.py.txt").read_text("utf-8"), flags=re.M
    )
    kept = (data.get(name, "") + text for name, text in zip(parts[::2], parts[1::2]) if name in needed or name in data)
    return head + "".join(kept)


def _problem(
    model: Model, notation: ScriptNotation, claims: ScriptClaims, covered: dict[int, Covered], omitted: list[str]
) -> str:
    names, formulas = list(model.ring.names), notation.formulas()
    return "".join(
        [
            _assignment("MIN", names[: model.n]),
            _assignment("MAX", names[model.n : model.size]),
            _assignment("PARAMETERS", names[model.size :]),
            _assignment("OBJECTIVE", formulas[0]) if model.has_objective else _assignment("FIELD", formulas),
            "# The region is where each of these is at least 0.\n",
            _assignment("REGION", notation.inequalities(claims.region)),
            "# Claims are numbered as in the certificate. Each is a call of the function below that checks it.\n",
            "CLAIMS = {\n",
            *(_call(label, one) for label, one in covered.items()),
            "}\n",
            _assignment("NOT_COVERED", omitted),
            _assignment("VECTOR_NAME", notation.vector_name),
        ]
    )


def _call(label: int, claim: Covered) -> str:
    lines = [f"    {label}: lambda: {claim.kind}("]
    for argument in (f"{key}={value!r}, " for key, value in claim.fields.items()):
        if len(lines[-1]) + len(argument) > _WIDTH:
            lines.append(" " * 8)
        lines[-1] += argument
    return "\n".join(line.rstrip() for line in lines).removesuffix(",") + "),\n"


def _assignment(name: str, value: Any) -> str:
    """Users' text reaches the script only through here, and as Python's own literals."""

    def literal(item: Any, indent: int) -> str:
        return pformat(item, width=_WIDTH - indent, compact=True, sort_dicts=False).replace("\n", "\n" + " " * indent)

    if all(len(repr(item)) < _WIDTH // 4 for item in value):  # text, or a list of short items
        return f"{name} = {literal(value, len(name) + 3)}\n"
    return f"{name} = [\n" + "".join(f"    {literal(item, 4)},\n" for item in value) + "]\n"
