"""What is known, and what has been assumed, while a function runs on symbolic arguments."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import takewhile
from types import FrameType
from typing import Any

import numpy as np
from sympy import Integer, Symbol

from fusersym.errors import RAISED, DefinitionError, FusersymError
from fusersym.frontend.ops.blame import users_frames
from fusersym.frontend.ops.host import NumberError
from fusersym.frontend.ops.kinds import kind_of, supported
from fusersym.frontend.ops.memory import Memory
from fusersym.ir import (
    DType,
    IterDomain,
    Scalar,
    Tensor,
    TensorDomain,
    limits,
)
from fusersym.ir.sizes import size_value
from fusersym.symbolic import Condition, Expr, equal, negate, symbol


@dataclass(frozen=True)
class Guard:
    """The trace holds only while ``question(scalar)`` gives ``answer``.

    ``size`` is the symbol, if any, that stands for the scalar's magnitude.
    """

    scalar: Scalar
    question: Callable[[Any], Any]
    answer: Any
    size: Symbol | None = None


#: The innermost trace of this thread. To it, the numbers of any other are plain ones.
_RUNNING: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class Trace:
    """The witness of one call, to which its tensors, scalars and sizes refer.

    With ``plain_numbers``, the function gets real numbers for its sizes and scalars.
    """

    def __init__(self, *, plain_numbers: bool = False) -> None:
        self.plain_numbers = plain_numbers
        #: Whether outputs that ask for no order of their own will get another than C's.
        self.reorders = False
        #: The arguments, then the constants.
        self.inputs: list[Tensor | Scalar] = []
        self.sizes: dict[Symbol, int] = {}
        #: Sizes that met others, and what each was found to be.
        self.aliases: dict[Symbol, Expr] = {}
        self.facts: list[Condition] = []
        self.guards: list[Guard] = []
        #: Arrays that were operands without being arguments, as they were then.
        self.constants: dict[Tensor, np.ndarray[Any, Any]] = {}
        #: The arrays themselves, which no argument that is written may overlap.
        self.borrowed: list[np.ndarray[Any, Any]] = []
        self.memory = Memory()
        #: The calls of the user's functions in which it has recorded operations.
        self.frames: dict[FrameType, None] = {}
        #: Told of each input before its first write.
        self.before_write: Callable[[Tensor], None] = lambda tensor: None
        self.finished = self.closed = False
        self._operations = 0
        self._numbers: dict[int, tuple[Scalar, Any]] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """The time in which the function runs. It may not catch an error that is only ours."""
        raised: list[FusersymError] = []
        tokens = _RUNNING.set(self), RAISED.set(raised)
        try:
            yield
        finally:
            _RUNNING.reset(tokens[0])
            RAISED.reset(tokens[1])
            self.finished = True
        for error in raised:
            if not isinstance(error, NumberError) and (place := _caught_outside(error)):
                raise DefinitionError(
                    f"{place} caught an error that NumPy may not raise, so the function could take "
                    f"another path than it does on arrays. The error was: {error}"
                ) from error

    @property
    def is_running(self) -> bool:
        return _RUNNING.get() is self and not self.finished

    def tensor(
        self, name: str, shape: tuple[int, ...], dtype: DType, contiguity: Any = None
    ) -> Tensor:
        """An input. Every axis but those of size 0 or 1 gets a symbol of its own."""
        name, axes = self.unused(name), []
        for position, size in enumerate(shape):
            extent = Integer(size) if size <= 1 else symbol(f"{name}_shape{position}")
            if size > 1:
                self.sizes[extent] = size
            axes.append(IterDomain.of_size(extent))
        made = Tensor(TensorDomain.of(axes, contiguity), dtype, name, self)
        self.inputs.append(made)
        return made

    def scalar(self, name: str, value: Any) -> Scalar:
        """An input."""
        made = self.adopt(Scalar(self.unused(name), float), value)
        self.inputs.append(made)
        return made

    def adopt(self, scalar: Scalar, value: Any) -> Scalar:
        """This trace's version of a scalar, which has ``value`` in this call, and so its kind."""
        made = replace(scalar, kind=kind_of(value), _witness=self)
        self._numbers[id(made)] = made, value
        return made

    def count_operation(self) -> None:
        if not self.finished:
            self.frames |= dict.fromkeys(takewhile(lambda x: x not in self.frames, users_frames()))
        self._operations += not self.finished
        limits.OPERATIONS.check(self._operations)

    def unused(self, name: str) -> str:
        """The name for one more input."""
        limits.INPUTS.check(len(self.inputs) + 1)
        while any(x.name == name for x in self.inputs):
            name += "_"
        return name

    def constant(self, array: np.ndarray[Any, Any]) -> Tensor:
        """The extra input that holds a copy of ``array``."""
        frozen = np.array(array, supported(array.dtype), order="C")
        dtype = frozen.dtype if array.dtype.isnative else array.dtype
        self.borrowed.append(array)
        for tensor, other in self.constants.items():
            alike = (other.shape, tensor.dtype) == (array.shape, dtype)
            if alike and other.tobytes() == frozen.tobytes():
                return tensor
        tensor = self.tensor(f"constant{len(self.constants)}", frozen.shape, dtype)
        self.constants[tensor] = frozen
        self.memory.unordered.add(tensor)  # as an equal one may be
        return tensor

    def peek(self, number: Any) -> Any:
        """The value of a scalar, a formula or a literal in this call, with nothing recorded."""
        if isinstance(number, Scalar):
            if number._witness is not self:
                raise DefinitionError(f"The scalar {number.name} is not from this call.")
            return self._numbers[id(number)][1]
        return size_value(number, self.sizes) if hasattr(number, "free_symbols") else number

    def ask(self, scalar: Scalar, question: Callable[[Any], Any]) -> Any:
        """The answer for this call. A call with another answer is traced anew."""
        answer = question(self.peek(scalar))
        if not self.finished:
            self.guards.append(Guard(scalar, question, answer))
        return answer

    def size(self, scalar: Scalar) -> Expr:
        """An integer scalar as a formula. As with an axis, a symbol stands for 2 or more."""
        value = int(self.peek(scalar))
        if abs(value) < 2:
            return Integer(self.ask(scalar, _clipped))
        known = (g.size for g in self.guards if g.scalar is scalar and g.size is not None)
        size = next(known, symbol(f"size{len(self.sizes)}"))
        self.sizes[size] = abs(value)
        self.guards.append(Guard(scalar, _clipped, _clipped(value), size))
        return size if value > 0 else -size

    def decide(self, condition: Condition) -> bool:
        holds = bool(self.peek(condition))
        self.facts.append(condition if holds else negate(condition))
        return holds

    def value(self, expr: Expr) -> int:
        value = int(self.peek(expr))
        if not self.finished:
            self.facts.append(equal(expr, value))
        return value

    def unify(self, a: Expr, b: Expr) -> bool:
        """Whether two sizes that meet are equal. If so, they are one size from now on."""
        a, b = a.xreplace(self.aliases), b.xreplace(self.aliases)
        if a == b:
            return True
        if self.peek(a) != self.peek(b):
            return self.decide(equal(a, b))
        for old, new in ((b, a), (a, b)):
            if old.is_Symbol and not new.has(old):
                self.aliases = {s: e.xreplace({old: new}) for s, e in self.aliases.items()}
                self.aliases[old] = new
                return True
        return self.decide(equal(a, b))


def _caught_outside(error: Exception) -> str:
    """The line whose error was caught, unless this package caught it. A traceback starts there."""
    trail = error.__traceback__
    if trail is None or str(trail.tb_frame.f_globals.get("__name__")).startswith("fusersym."):
        return ""
    return f"Line {trail.tb_lineno} of {trail.tb_frame.f_code.co_name}"


def _clipped(value: Any) -> int:
    return int(max(-2, min(2, value)))


def running_trace() -> Trace | None:
    trace = _RUNNING.get()
    return trace if trace and not trace.finished else None


def is_tracing() -> bool:
    return _RUNNING.get() is not None


def trace_of(*values: Any) -> Trace | None:
    """The running trace that is among the values, or that one of them belongs to."""
    for value in values:
        witness = getattr(value, "_witness", value)
        if type(witness) is Trace and not witness.finished:
            return witness
    return None
