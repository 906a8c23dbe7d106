"""Prove whether first-order methods converge on a minimax objective, with which parameters, how fast and from where."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from certify import methods as methods
    from certify.api import bound as bound
    from certify.api import check as check
    from certify.api import prove as prove
    from certify.checker.certificate import Certificate as Certificate
    from certify.derivation import Derivation as Derivation
    from certify.derivation import derive as derive
    from certify.errors import InputError as InputError
    from certify.errors import Rejected as Rejected
    from certify.errors import Unsupported as Unsupported
    from certify.problem import Problem as Problem
    from certify.problem import load as load
    from certify.pytorch import from_torch as from_torch
    from certify.report import write_report as write_report
    from certify.results.analysis import Analysis as Analysis
    from certify.results.records import BoundResult as BoundResult
    from certify.results.records import GuaranteeResult as GuaranteeResult
    from certify.results.records import ProofResult as ProofResult
    from certify.results.verification import verify as verify
    from certify.simulation import simulate as simulate
    from certify.simulation import stepper as stepper
    from certify.sweeps import sweep as sweep

# Each name is imported on first use, so that a command loads only what it needs.
_MODULES = {
    "api": ("bound", "check", "prove"),
    "checker.certificate": ("Certificate",),
    "derivation": ("Derivation", "derive"),
    "errors": ("InputError", "Rejected", "Unsupported"),
    "simulation": ("simulate", "stepper"),
    "problem": ("Problem", "load"),
    "pytorch": ("from_torch",),
    "report": ("write_report",),
    "results.analysis": ("Analysis",),
    "results.records": ("BoundResult", "GuaranteeResult", "ProofResult"),
    "results.verification": ("verify",),
    "sweeps": ("sweep",),
}


__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"certify.{module}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"certify.{name}"):
        return import_module(f"certify.{name}")
    raise AttributeError(f"module 'certify' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "methods"]
