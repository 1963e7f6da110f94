"""Formulas for the next state of a fold, in terms of its state and of what it takes in."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fusersym.ir.dtypes import DType


class Term:
    """A number. An ``int`` beside one takes its type."""

    def __add__(self, other: "Term | int") -> "Term":
        return Computed("add", (self, other))

    def __sub__(self, other: "Term") -> "Term":
        return Computed("subtract", (self, other))

    def __mul__(self, other: "Term | int") -> "Term":
        return Computed("multiply", (self, other))

    def __neg__(self) -> "Term":
        return Computed("negative", (self,))

    def __abs__(self) -> "Term":
        return Computed("absolute", (self,))

    def astype(self, dtype: DType) -> "Term":
        return Computed("astype", (self,), dtype)


@dataclass(frozen=True)
class Part(Term):
    """One part of the ``state`` or of what is ``taken`` in, or the ``total`` that a part has."""

    of: Literal["state", "taken", "total"]
    position: int


@dataclass(frozen=True)
class Constant(Term):
    """A number, by its bytes, so that a NaN is equal to itself and 0.0 is not to -0.0."""

    bits: bytes
    dtype: DType

    @property
    def value(self) -> np.generic:
        return np.frombuffer(self.bits, self.dtype)[0]


@dataclass(frozen=True)
class Computed(Term):
    """An elementwise function. Without a ``dtype``, it has that of its last term."""

    function: str
    operands: tuple[Term | int, ...]
    dtype: DType | None = None


@dataclass(frozen=True)
class Named(Term):
    """A term that is computed once, into a register."""

    name: str
    term: Term

    def __hash__(self) -> int:
        """The whole term would be walked again for each use of it."""
        return hash(self.name)


@dataclass(frozen=True)
class IfCarrying(Term):
    """One term for a run so long that sums carry into totals, and another for a short one."""

    then: Term
    otherwise: Term


@dataclass(frozen=True)
class Update:
    """Computes ``registers`` in turn, then sets the state to all ``results`` at once."""

    name: str
    results: tuple[Term, ...]
    registers: tuple[Term, ...] = ()


def holds(function: str, *operands: Term | int) -> Term:
    return Computed(function, operands, np.dtype(np.bool_))


def where(condition: Term, then: Term | int, otherwise: Term | int) -> Term:
    return Computed("where", (condition, then, otherwise))
