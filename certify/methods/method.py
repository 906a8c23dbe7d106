"""A method with all its settings: what a theorem is about, what a certificate stores, and what the stepper runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, cached_property, lru_cache
from importlib import import_module
from pkgutil import iter_modules
from types import MappingProxyType
from typing import Any

import msgspec
from flint import fmpq

from certify.errors import InputError, Rejected, Unsupported, insist
from certify.methods import builtin
from certify.methods.family import BATCH, Family, Parameter, Text
from certify.methods.scheme import Scheme, exact_value, start_scheme, step_scheme
from certify.methods.settings import written_settings
from certify.problem import Problem
from certify.problem.messages import place, suggestion
from certify.problem.references import children
from certify.problem.rule import STEP_COUNT, Rule, parse_rule
from certify.problem.syntax import Name, Node

CUSTOM = "custom"
LINEAR_ORACLES = frozenset({"F", "project", "prox"})


@cache
def families() -> Mapping[str, Family]:
    found = (import_module(f"{builtin.__name__}.{module.name}").FAMILY for module in iter_modules(builtin.__path__))
    return MappingProxyType({family.name: family for family in found})


def require_known(name: str, others: Sequence[str] = ()) -> None:
    if name not in (choices := [*families(), CUSTOM, *others]):
        raise InputError(f"unknown method {name!r}.{suggestion(str(name), choices)} Choose {', '.join(choices)}.")


def family_of(name: str, problem: Problem | None = None) -> Family:
    """For a new proof or run. A certificate's method says itself whether k is a number, so it skips that question."""
    family = _family(name, problem)
    if name == CUSTOM and problem and STEP_COUNT in (parameter.name for parameter in family.parameters):
        bodies = (function.body for function in problem.functions.values())
        if any(map(_uses_k, [*problem.expressions, *problem.where, *problem.definitions.values(), *bodies])):
            raise InputError("method: `k` counts the steps, and is also a number of the problem. Rename it in [let].")
    return family


def _uses_k(node: Node) -> bool:
    return node.name == STEP_COUNT if isinstance(node, Name) else any(map(_uses_k, children(node)))


def _family(name: str, problem: Problem | None) -> Family:
    if name == CUSTOM:
        if problem is None or problem.method is None:
            raise InputError("the method `custom` is the problem's [method] table, and there is none")
        return _custom(problem, problem.method)
    require_known(name)
    return families()[name]


def _custom(problem: Problem, rule: Rule) -> Family:
    """Its parameters are the `[let]` numbers that it uses."""
    known = {name: value[()] for name, value in problem.constants.items() if not value.shape}

    def learn(node: Node) -> None:
        if isinstance(node, Name) and node.name in problem.definitions and node.name not in known:
            learn(problem.definitions[node.name])
            known[node.name] = exact_value(problem.definitions[node.name], known)
        for child in children(node):
            learn(child)

    with place("method"):
        if BATCH.name in rule.numbers:
            raise InputError("`batch` is the number of rows in a minibatch. Give the rule's number another name.")
        for name in rule.numbers:
            learn(Name(name))
    parameters = (Parameter(name, name, "finite", _is_finite, known[name], True) for name in rule.numbers)
    return Family(CUSTOM, "the custom method", tuple(parameters), lambda _: Text(rule.update_text, rule.memory_text))


def _is_finite(value: fmpq) -> bool:
    return abs(value) < 10**100


def check_values(family: Family, given: Mapping[str, fmpq]) -> None:
    """Raises `InputError` unless each is a parameter of the family, and in its range."""
    parameters = {parameter.name: parameter for parameter in (BATCH, *family.parameters)}
    for name, value in given.items():
        if name not in parameters:
            takes = ", ".join(parameter.name for parameter in family.parameters) or "no parameter"
            raise InputError(f"{family.name} has no {name}: it takes {takes}")
        if not parameters[name].allows(value):
            raise InputError(f"{name} must be {parameters[name].range}, not {_short(value)}")


def _short(value: fmpq) -> str:
    return f"{float(value):g}" if fmpq(1, 10**300) < abs(value) < 10**300 or not value else "so extreme a number"


def shown_values(family: Family, given: Mapping[str, Any]) -> dict[str, Any]:
    """What was given, in the family's order, with the defaults that are always stated."""
    values = {}
    for parameter in family.parameters:
        if parameter.name in given or parameter.always_shown and parameter.default is not None:
            values[parameter.name] = given.get(parameter.name, parameter.default)
        elif parameter.default is None:
            raise InputError(f"{family.name} needs {parameter.name}")
    return values | {name: value for name, value in given.items() if name not in values}


def rule_of(family: Family, text: Text) -> Rule:
    symbols = tuple(parameter.symbol for parameter in family.parameters)
    return _parsed(family.title, tuple(text.memory.items()), tuple(text.update), symbols)


@lru_cache(maxsize=64)  # A search asks for the same few rules at hundreds of settings.
def _parsed(title: str, memory: tuple[tuple[str, str], ...], update: tuple[str, ...], symbols: tuple[str, ...]) -> Rule:
    return parse_rule(title, dict(memory), update, symbols)


def symbols_of(family: Family, values: Mapping[str, Any]) -> dict[str, Any]:
    return {parameter.symbol: values[parameter.name] for parameter in family.parameters if parameter.name in values}


class Method(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    """One from a certificate is untrusted until `require_genuine` has returned."""

    name: str
    parameters: dict[str, fmpq]
    update: tuple[str, ...]
    memory: dict[str, str] = {}

    @staticmethod
    def of(name: str, given: Mapping[str, fmpq], problem: Problem | None = None) -> Method:
        """Raises `InputError` unless the settings are complete and in range."""
        family = _family(name, problem)
        check_values(family, given)
        values = shown_values(family, given)
        if objection := family.objection(values):
            raise InputError(objection)
        text = family.rule(values)
        method = Method(name, values, tuple(text.update), dict(text.memory))
        if method.batch and "prox" in method.step.oracles:
            raise InputError(f"{name} has no batch: its step solves a subproblem, and not from a few rows")
        return method

    def __hash__(self) -> int:
        return hash((self.name, self.update, *(value.p for value in self.parameters.values())))

    def require_genuine(self, problem: Problem) -> None:
        """Return only if the rule is the one that the name and the parameters stand for."""
        try:
            genuine = Method.of(self.name, self.parameters, problem)
            same = self == genuine and list(self.memory) == list(genuine.memory)
            insist(same, f"the update rule is not that of {self.name} with these parameters")
            self.start  # noqa: B018 - a rule that divides by zero fails here, and not in a theorem
            self.step  # noqa: B018
        except InputError as reason:
            raise Rejected(str(reason)) from None

    @cached_property
    def family(self) -> Family:
        if self.name != CUSTOM:
            return families()[self.name]
        parameters = tuple(Parameter(name, name, "finite", _is_finite) for name in self.parameters)
        return Family(CUSTOM, "the custom method", parameters, lambda _: Text(self.update, self.memory))

    @cached_property
    def rule(self) -> Rule:
        return rule_of(self.family, Text(self.update, self.memory))

    @cached_property
    def numbers(self) -> dict[str, fmpq]:
        """The parameters, by their symbols in the rule."""
        return symbols_of(self.family, self.parameters)

    @cached_property
    def start(self) -> Scheme:
        return start_scheme(self.rule, self.numbers)

    @cached_property
    def step(self) -> Scheme:
        """The first step; and every step, unless the rule counts them."""
        return step_scheme(self.rule, self.numbers)

    @property
    def written(self) -> dict[str, Any]:
        """The parameters, ready for JSON and for `certify.stepper`."""
        return written_settings(self.parameters)

    @property
    def slots(self) -> int:
        return 1 + len(self.memory)

    @property
    def batch(self) -> int | None:
        return int(self.parameters["batch"]) if "batch" in self.parameters else None

    @property
    def is_linear(self) -> bool:
        """Each step is the same linear map of the state and of F, project and prox."""
        return not self.rule.counts_steps and self.start.oracles | self.step.oracles <= LINEAR_ORACLES

    def require_linear(self) -> None:
        """What the general theorems ask of a method. Minibatches need a theorem of their own."""
        if not self.is_linear or self.batch:
            raise Unsupported("the theorem is about a linear rule with exact gradients and settings that do not vary")

    @property
    def takes_kinks_proximally(self) -> bool:
        """Otherwise F includes their gradient, as it would in autograd."""
        return self.step.is_proximal

    @property
    def evaluations(self) -> float:
        """Gradient evaluations in a step. One player's block counts as half. A prox is costed elsewhere."""
        return sum(sum(used) / 2 for call, used in zip(self.step.calls, self.step.used_blocks) if call.oracle == "F")

    def value(self, name: str) -> fmpq | None:
        """Of a parameter, given or by default. None if the method has no such parameter."""
        if name in self.parameters:
            return self.parameters[name]
        default = next((parameter.default for parameter in self.family.parameters if parameter.name == name), None)
        return self.value(default) if isinstance(default, str) else default
