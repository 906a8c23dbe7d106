"""PyTorch's operators as terms, in the forms from which curvature can be read.

Each function takes the arguments of its operator's schema in order, with defaults filled in and data as terms.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from certify.errors import InputError
from certify.pytorch.terms import Term, as_term, entrywise, product

_SOFTPLUS_THRESHOLD = 20  # PyTorch's default. Past it, softplus and the identity differ by less than 3e-9.
_COMPARISONS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


def _is_one(term: Term) -> bool:
    return term.form == "1" or (term.data is not None and not term.lengths and bool(term.data == 1))


def multiply(left: Any, right: Any) -> Term:
    left, right = as_term(left), as_term(right)
    for first, second in ((left, right), (right, left)):
        if first.form == "1":
            return second
        if first.shape == second.shape and first.key == second.key:
            return power(first, 2)
        if (argument := second.inside("log({0})")) and (argument.key, argument.shape) == (first.key, first.shape):
            return entrywise("xlogx({0})", first)
    # PyTorch turns 2*t into t*2.
    return entrywise("{0}*{1}", *((right, left) if right.form[:1].isdigit() and not right.operands else (left, right)))


def negate(term: Term) -> Term:
    return term.inside("-{0}") or entrywise("-{0}", term)


def add(left: Any, right: Any, alpha: float = 1) -> Term:
    left, right = as_term(left), multiply(abs(alpha), right)
    if right.form == "0":
        return left
    if alpha > 0 and left.form == "0":
        return right
    # The overflow-safe way to write softplus(t) has two kinks, which cancel.
    for tail, rest in ((left, right), (right, left)) if alpha > 0 else ():
        negated = tail.inside("softplus({0})")
        absolute = negated and negated.inside("-{0}")
        argument = absolute and absolute.inside("abs({0})")
        if argument and rest.shape == tail.shape and (whole := _with_softplus_for_relu(rest, argument)):
            return whole
    return entrywise("{0} + {1}" if alpha > 0 else "{0} - {1}", left, right)


def _with_softplus_for_relu(total: Term, argument: Term) -> Term | None:
    if (inner := total.inside("relu({0})")) and inner.key == argument.key:
        return entrywise("softplus({0})", inner)
    for place in range({"{0} + {1}": 2, "{0} - {1}": 1}.get(total.form, 0)):
        parts = list(total.operands)
        if parts[place].lengths == total.lengths and (changed := _with_softplus_for_relu(parts[place], argument)):
            parts[place] = changed
            return Term(total.form, tuple(parts), total.shape)
    return None


def subtract(left: Any, right: Any, alpha: float = 1) -> Term:
    return add(left, right, -alpha)


def divide(left: Any, right: Any, rounding: str | None = None) -> Term:
    if rounding is not None:
        raise InputError("rounding is not supported.")
    return entrywise("{0}/{1}", left, right)


def _is_sum_of_squares(term: Term) -> bool:
    adds = term.form == "{0} + {1}" or term.form.startswith(("sum({0}", "mean({0}"))
    return term.form in ("sumsq({0})", "{0}^2") or (adds and all(map(_is_sum_of_squares, term.operands)))


def power(base: Any, exponent: Any) -> Term:
    if isinstance(base, Term) and isinstance(exponent, int | float) and exponent > 0 and exponent % 2 == 0:
        base = base.inside("abs({0})") or base
        # A squared norm is smooth at 0, where its square root is not.
        if (total := base.inside("sqrt({0})")) and _is_sum_of_squares(total):
            base, exponent = total, exponent // 2
        if exponent == 2:
            return entrywise("{0}^2", base)
    return base if exponent == 1 else entrywise("{0}^{1}", base, exponent)


def log(term: Term) -> Term:
    if logit := term.inside("sigmoid({0})"):
        return log_sigmoid(logit)
    if term.form.startswith("softmax("):
        logits = term.operands[0].shaped(term.shape)
        axes = [axis for axis, length in enumerate(term.shape) if length != 1]
        return log_softmax(logits, axes["axis=1" in term.form])
    if term.form == "{0} + {1}":
        for one, other in (term.operands, term.operands[::-1]):
            if _is_one(one) and (exponent := other.inside("exp({0})")):
                return entrywise("softplus({0})", exponent).shaped(term.shape)
    if term.form == "{0} - {1}" and _is_one(term.operands[0]) and (logit := term.operands[1].inside("sigmoid({0})")):
        return log_sigmoid(negate(logit)).shaped(term.shape)
    return entrywise("log({0})", term)


def log_sigmoid(term: Term) -> Term:
    return negate(entrywise("softplus({0})", negate(term)))


def softplus(term: Term, beta: float, threshold: float) -> Term:
    if threshold < _SOFTPLUS_THRESHOLD:
        raise InputError(f"a threshold below {_SOFTPLUS_THRESHOLD} makes it jump. Use the default.")
    return entrywise("softplus({0})", term) if beta == 1 else entrywise("softplus({1}*{0})/{1}", term, beta)


def gelu(term: Term, approximate: str) -> Term:
    return entrywise(
        "gelu({0})" if approximate == "none" else "{0}*(1 + tanh(sqrt(2/pi)*({0} + 0.044715*{0}^3)))/2", term
    )


def elu(term: Term, alpha: float, scale: float, input_scale: float) -> Term:
    negative = multiply(alpha, entrywise("exp({0}) - 1", multiply(input_scale, term)))
    return multiply(scale, entrywise("piecewise({0}, {0} > 0, {1})", term, negative))


def maximum(left: Any, right: Any) -> Term:
    for term, other in ((as_term(left), as_term(right)), (as_term(right), as_term(left))):
        is_zero = other.form == "0" or (other.data is not None and not other.data.any())
        if is_zero and term.shape == np.broadcast_shapes(term.shape, other.shape):
            return entrywise("relu({0})", term)
    return entrywise("{1} + relu({0} - {1})", left, right)


def minimum(left: Any, right: Any) -> Term:
    return entrywise("{0} - relu({0} - {1})", left, right)


def clamp(term: Term, low: Any, high: Any) -> Term:
    term = term if low in (None, -math.inf) else maximum(term, low)
    return term if high in (None, math.inf) else minimum(term, high)


def compare(sign: str, left: Any, right: Any) -> Term:
    return entrywise(f"piecewise(1, {{0}} {sign} 0, 0)", left if right == 0 else subtract(left, right))


def where(condition: Term, chosen: Any, otherwise: Any) -> Term:
    for sign in _COMPARISONS.values():
        if margin := condition.inside(f"piecewise(1, {{0}} {sign} 0, 0)"):
            return entrywise(f"piecewise({{1}}, {{0}} {sign} 0, {{2}})", margin, chosen, otherwise)
    if condition.data is not None and condition.data.min() == condition.data.max():
        kept = as_term(chosen if condition.data.all() else otherwise)
        if kept.shape == np.broadcast_shapes(condition.shape, as_term(chosen).shape, as_term(otherwise).shape):
            return kept
    return entrywise("piecewise({1}, {0} > 0, {2})", condition, chosen, otherwise)


def reduction(function: str, term: Term, dims: Any = None, keepdim: bool = False, dtype: Any = None) -> Term:
    rank = len(term.shape)
    dims = {dim % max(rank, 1) for dim in ([dims] if isinstance(dims, int) else dims or range(rank))}
    shape = tuple(1 if axis in dims else size for axis, size in enumerate(term.shape) if keepdim or axis not in dims)
    reduced = [axis in dims for axis, length in enumerate(term.shape) if length != 1]
    if not any(reduced):
        return term.shaped(shape)
    if not all(reduced):
        return Term(f"{function}({{0}}, axis={reduced.index(True)})", (term,), shape)
    if function == "sum" and (base := term.inside("{0}^2")):
        return Term("sumsq({0})", (base,), shape)
    return Term(f"{function}({{0}})", (term,), shape)


def norm(term: Term, order: float, dims: Any, keepdim: bool, dtype: Any) -> Term:
    if order not in (1, 2):
        raise InputError(f"only the norms of order 1 and 2 are supported, not {order}.")
    if order == 1:
        return reduction("sum", entrywise("abs({0})", term), dims, keepdim)
    total = reduction("sum", power(term, 2), dims, keepdim)
    single = total.inside("{0}^2")  # The norm of one entry has a plain kink, which the theorems can treat.
    return entrywise("abs({0})", single) if single else entrywise("sqrt({0})", total)


def softmax(term: Term, dim: int, *_: Any) -> Term:
    if not term.shape or term.shape[dim] == 1:
        return entrywise("0*{0} + 1", term)
    axis = sum(length != 1 for length in term.shape[:dim])
    return entrywise("softmax({0})" if len(term.lengths) == 1 else f"softmax({{0}}, axis={axis})", term)


def log_softmax(term: Term, dim: int, *_: Any) -> Term:
    return subtract(term, reduction("logsumexp", term, dim, keepdim=True))


def batched_product(left: Term, right: Term) -> Term:
    """einsum writes a plain matrix product as a batch of one."""
    if left.shape[0] != 1:
        raise InputError("batches of matrix products are not supported.")
    result = product(left.shaped(left.shape[1:]), right.shaped(right.shape[1:]))
    return result.shaped((1, *result.shape))


def affine(bias: Term, left: Term, right: Term, beta: float, alpha: float) -> Term:
    return add(multiply(alpha, product(left, right)), bias, beta)


def xlogy(left: Any, right: Any) -> Term:
    return multiply(left, log(as_term(right)))


def _form(form: str) -> Callable[..., Term]:
    return partial(entrywise, form)


_SAME_NAME = ("sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "exp", "sqrt", "sigmoid", "abs", "relu", "erf")
OPERATIONS: dict[str, Callable[..., Term]] = {
    **{name: _form(f"{name}({{0}})") for name in _SAME_NAME},
    **{name: partial(compare, sign) for name, sign in _COMPARISONS.items()},
    **{name: partial(reduction, name) for name in ("mean", "logsumexp", "sum")},
    **dict.fromkeys(("mm", "mv", "dot"), product),
    **dict.fromkeys(("addmm", "addmv"), affine),
    **dict.fromkeys(("clamp", "hardtanh"), clamp),
    **dict.fromkeys(("maximum", "clamp_min"), maximum),
    **dict.fromkeys(("minimum", "clamp_max"), minimum),
    "bmm": batched_product,
    "add": add,
    "sub": subtract,
    "rsub": lambda left, right, alpha: subtract(right, left, alpha),
    "mul": multiply,
    "div": divide,
    "neg": negate,
    "pow": power,
    "reciprocal": _form("1/{0}"),
    "rsqrt": _form("1/sqrt({0})"),
    "expm1": _form("exp({0}) - 1"),
    "log": log,
    "log2": _form("log({0})/log(2)"),
    "log10": _form("log({0})/log(10)"),
    "log1p": lambda term: log(subtract(1, inner) if (inner := term.inside("-{0}")) else add(1, term)),
    "logaddexp": _form("{1} + softplus({0} - {1})"),
    "xlogy": xlogy,
    "special_entr": _form("-xlogx({0})"),
    "log_sigmoid_forward": log_sigmoid,
    "softplus": softplus,
    "silu": _form("{0}*sigmoid({0})"),
    "mish": _form("{0}*tanh(softplus({0}))"),
    "gelu": gelu,
    "elu": elu,
    "leaky_relu": _form("{1}*{0} + (1 - {1})*relu({0})"),
    "where": where,
    "masked_fill": lambda term, mask, value: where(mask, value, term),
    "linalg_vector_norm": norm,
    "trace": lambda term: Term("trace({0})", (term,), ()) if term.lengths else term.shaped(()),
    "_softmax": softmax,
    "_log_softmax": log_softmax,
}


def total(terms: list[Term]) -> Term:
    return reduce(add, terms)
