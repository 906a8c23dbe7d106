"""The calculus of a problem, as sympy objects. It is for reading: no proof rests on it."""

from certify.derivation.derivation import Derivation, derive
from certify.derivation.printing import to_latex, to_text
from certify.derivation.typeset import expression_latex, name_latex

__all__ = ["Derivation", "derive", "expression_latex", "name_latex", "to_latex", "to_text"]
