"""Integer arithmetic on formulas, as each language defines it.

Python's integers have no bounds, and its divisions round down. C's and Triton's divisions round
towards zero. Their unsigned arithmetic wraps, which is written out as a remainder. Their signed
arithmetic must not overflow, and that is kept beside the value as a `Need`.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

from fusersym.symbolic.limits import MAX_BIT_OPERANDS, MAX_DEGREE, TOO_MANY_BIT_OPERANDS, excess
from fusersym.symbolic.reading.languages import Language
from fusersym.symbolic.reading.source import Source
from fusersym.symbolic.terms import (
    BITWISE,
    ONE,
    TRUE,
    ZERO,
    Atom,
    Op,
    Poly,
    apply,
    constant,
    opposite,
    product,
)


class Type(NamedTuple):
    bits: int
    signed: bool
    declared: bool = True

    @property
    def least(self) -> int:
        return -(2 ** (self.bits - 1)) if self.signed else 0

    @property
    def end(self) -> int:
        return self.least + 2**self.bits


BOOL, INT, UNSIGNED = Type(1, False), Type(32, True), Type(32, False)
ANY = Type(32, True, declared=False)
"""Of a name that is not declared. It never overflows, and is an ``int`` beside an unsigned one."""


class Need(NamedTuple):
    """A condition without which the code has no value."""

    condition: Poly
    fault: str
    """What happens otherwise, and where."""
    is_overflow: bool = False
    at: int = 0


@dataclass(frozen=True, slots=True)
class Value:
    """What some code computes. If its type is `BOOL`, the formula is a condition."""

    formula: Poly
    type: Type = ANY
    needs: frozenset[Need] = frozenset()
    lanes: frozenset[tuple[Poly, int]] = frozenset()
    """For a block in Triton: what varies along each of its axes, which count from the last."""
    names: frozenset[str] = frozenset()
    """Those that it was computed from."""
    unwrapped: Poly | None = field(default=None, compare=False)
    """What the formula was before it wrapped. Sums and products need wrap only once."""

    @property
    def number(self) -> Poly:
        return apply("if", self.formula, ONE, ZERO) if self.type == BOOL else self.formula

    @property
    def condition(self) -> Poly:
        return self.formula if self.type == BOOL else _is_nonzero(self.formula)

    def only_if(self, condition: Poly) -> "Value":
        """The value of code that runs only where `condition` holds."""
        skipped = opposite(condition)
        needs = (x._replace(condition=apply("or", skipped, x.condition)) for x in self.needs)
        return replace(self, needs=frozenset(x for x in needs if x.condition != TRUE))


def _is_nonzero(x: Poly) -> Poly:
    if x.atom and x.atom.op == "if" and x.atom.args[1:] == (ONE, ZERO):
        return x.atom.args[0]
    return apply("!=", x, ZERO)


class Arithmetic:
    """The operators of one language. `at` is where the one at hand stands in the text."""

    def __init__(self, source: Source, language: Language) -> None:
        self.source, self.language = source, language
        self.at = 0
        self.wraps: set[Atom] = set()
        """The remainders that stand for wrapping."""

    def fail(self, cause: str) -> NoReturn:
        self.source.fail(self.at, cause)

    def result(self, formula: Poly, kind: Type, *operands: Value) -> Value:
        """A value that is computed from `operands`."""
        if formula.atom and formula.atom.op in BITWISE and formula.atom.args[MAX_BIT_OPERANDS:]:
            self.fail(TOO_MANY_BIT_OPERANDS)
        if formula.atom:
            self.checked(formula)
        needs, lanes, names = operands[0].needs, operands[0].lanes, operands[0].names
        for x in operands[1:]:
            needs, lanes, names = needs | x.needs, lanes | x.lanes, names | x.names
        if lanes and len({lane for lane, _ in lanes}) < len(lanes):
            self.fail(
                "One name lies along two axes of this block. Give each axis a name and a range, "
                "or leave tl.arange to give them"
            )
        return Value(formula, kind, needs, lanes, names)

    def checked(self, formula: Poly) -> Poly:
        """A product or a function may pass a limit that its operands keep to. A sum hardly can."""
        if problem := excess(formula):
            self.fail(problem)
        return formula

    def needing(
        self, value: Value, condition: Poly, fault: str, is_overflow: bool = False
    ) -> Value:
        if condition == TRUE:
            return value
        need = Need(condition, f"{self.source.place(self.at)} {fault}", is_overflow, self.at)
        return replace(value, needs=value.needs | {need})

    def fitted(self, formula: Poly, kind: Type, *operands: Value) -> Value:
        """The result of an operation that may leave the range of its type."""
        if not kind.signed:
            return self._wrapped(formula, kind, *operands)
        value = self.result(formula, kind, *operands)
        if not kind.declared:
            return value
        within = apply("<=", constant(kind.least), formula), apply("<", formula, constant(kind.end))
        fault = f"overflows a signed integer of {kind.bits} bits"
        return self.needing(value, apply("and", *within), fault, is_overflow=True)

    def _wrapped(self, formula: Poly, kind: Type, *operands: Value) -> Value:
        if len(formula) > MAX_BIT_OPERANDS:
            self.fail(TOO_MANY_BIT_OPERANDS)
        remainder = apply("%", formula - kind.least, constant(2**kind.bits))
        self.wraps.update(remainder.atoms)
        return replace(self.result(remainder + kind.least, kind, *operands), unwrapped=formula)

    def converted(self, value: Value, kind: Type) -> Value:
        old = value.type
        if old == kind:
            return value
        if kind == BOOL:
            return self.result(value.condition, BOOL, value)
        if not kind.declared or (old.declared and kind.least <= old.least and old.end <= kind.end):
            return self.result(value.number, kind, value)
        if not old.declared and kind.signed and kind.bits >= INT.bits:
            return self.fitted(value.formula, kind, value)
        return self._wrapped(_congruent(value, kind), kind, value)

    def common(self, *values: Value) -> list[Value]:
        """The values in the one type that C's usual arithmetic conversions give them."""
        if self.language == "python" and all(x.type is ANY for x in values):
            return list(values)
        kinds = [self.promoted(x.type) for x in values]
        kind = max(kinds, key=lambda k: (k.bits, not k.signed, not k.declared))
        return [self.converted(x, kind) for x in values]

    def promoted(self, kind: Type) -> Type:
        return kind if kind.bits >= INT.bits else INT if self.language == "c" else ANY

    def unary(self, sign: str, value: Value) -> Value:
        if sign == "not" or (sign == "~" and value.type == BOOL and self.language == "triton"):
            return self.result(opposite(value.condition), BOOL, value)
        if sign == "~" and value.type == BOOL and self.language == "python":
            self.fail("On a condition, Python's ~ gives -1 or -2. Write 'not'")
        [x] = self.common(value)
        if sign == "+":
            return x
        return self.fitted(-_congruent(x, x.type) - (sign == "~"), x.type, x)

    def binary(self, sign: str, a: Value, b: Value) -> Value:
        if sign in ("<<", ">>", "**"):
            return self._power(a, b) if sign == "**" else self._shift(sign, a, b)
        if sign in BITWISE and a.type == b.type == BOOL:
            x, y = a.formula, b.formula
            if sign == "^":
                x, y = apply("and", x, opposite(y)), apply("and", opposite(x), y)
            return self.result(apply("and" if sign == "&" else "or", x, y), BOOL, a, b)
        if self.language == "triton" and a.type == b.type == BOOL:
            self.fail("Triton computes this in one bit. Convert a condition with .to(tl.int32)")
        a, b = self.common(a, b)
        if sign in BITWISE:
            return self.result(apply(sign, a.formula, b.formula), a.type, a, b)  # type: ignore[arg-type]
        if sign in ("//", "%"):
            return self.divide(self._rounding(sign, a, b), a, b)
        x, y = _congruent(a, a.type), _congruent(b, a.type)
        return self.fitted(
            self.checked(product([x, y])) if sign == "*" else x.plus(y, int(sign + "1")),
            a.type,
            a,
            b,
        )

    def _rounding(self, sign: str, a: Value, b: Value) -> Op:
        down: Op = "//" if sign == "//" else "%"
        if self.language == "python" or not a.type.signed:
            return down
        towards_zero: Op = "truncdiv" if sign == "//" else "truncmod"
        x, d = a.formula, b.formula
        is_literal = self.language == "triton" and x.is_constant and d.is_constant and d
        if is_literal and apply(down, x, d) != apply(towards_zero, x, d):
            self.fail(
                "Triton rounds this down if both numbers are constexpr, and else towards zero. "
                "Write its value"
            )
        return towards_zero

    def divide(self, op: Op, a: Value, b: Value) -> Value:
        """Of two values of one type."""
        b = self.needing(b, apply("!=", b.formula, ZERO), "divides by zero")
        return self.result(apply(op, a.formula, b.formula or ONE), a.type, a, b)

    def _shift(self, sign: str, a: Value, b: Value) -> Value:
        [a] = self.common(a)
        count = b.number
        b = self.needing(b, apply("<=", ZERO, count), "shifts by a negative count")
        if self.language != "python" and (a.type.declared or not count.is_constant):
            bits = a.type.bits if a.type.declared else 64
            narrow = apply("<", count, constant(bits))
            b = self.needing(b, narrow, f"shifts by {bits} bits or more", is_overflow=True)
        scale = self._power_of_two(count)
        if sign == ">>":
            return self.result(apply("//", a.formula, scale), a.type, a, b)
        return self.fitted(self.checked(product([_congruent(a, a.type), scale])), a.type, a, b)

    def _power(self, a: Value, b: Value) -> Value:
        base, count = a.number, b.number
        if count.is_constant and 0 <= count.offset <= MAX_DEGREE:
            return self.result(self.checked(product([base] * count.offset)), ANY, a, b)
        if (
            count.is_constant
            or not base.is_constant
            or base.offset < 2
            or base.offset.bit_count() > 1
        ):
            self.fail(
                f"** must be followed by a number from 0 to {MAX_DEGREE}, unless its base is 2, 4, "
                "8 or the like"
            )
        b = self.needing(b, apply("<=", ZERO, count), "has a negative exponent")
        return self.result(apply("2**", count * (base.offset.bit_length() - 1)), ANY, a, b)

    def _power_of_two(self, count: Poly) -> Poly:
        if count.is_constant and count.offset > MAX_DEGREE:
            self.fail(f"A shift must be followed by a number from 0 to {MAX_DEGREE}")
        return ONE if count.is_constant and count.offset < 0 else apply("2**", count)

    def compare(self, sign: str, a: Value, b: Value) -> Value:
        a, b = self.common(a, b)
        x, y = a.formula, b.formula
        if sign in ("==", "!=") and not y and x.atom and x.atom.op == "truncmod":
            x = apply("%", *x.atom.args)  # A multiple is one however the quotient is rounded.
        x, y = (y, x) if sign[0] == ">" else (x, y)
        test = apply(sign.replace(">", "<"), x, y)  # type: ignore[arg-type]
        return self.result(constant(sign in ("<=", ">=", "==")) if x == y else test, BOOL, a, b)

    def connect(self, word: Op, a: Value, b: Value) -> Value:
        """``and`` or ``or``. Of numbers, Python's gives one of them."""
        test = a.condition
        if self.language != "c" and not (a.type == b.type == BOOL):
            return self.select(a, b, a) if word == "and" else self.select(a, a, b)
        b = b.only_if(test if word == "and" else opposite(test))
        return self.result(apply(word, test, b.condition), BOOL, a, b)

    def select(self, test: Value, a: Value, b: Value) -> Value:
        holds = test.condition
        if a.type != b.type:
            a, b = self.common(a, b)
        shared = replace(a, needs=a.needs & b.needs)
        a, b = (replace(x, needs=x.needs - shared.needs) for x in (a, b))
        a, b = a.only_if(holds), b.only_if(opposite(holds))
        chosen = (
            either(holds, a.formula, b.formula)
            if a.type == BOOL
            else apply("if", holds, a.formula, b.formula)
        )
        return self.result(chosen, a.type, test, a, b, shared)


def either(test: Poly, a: Poly, b: Poly) -> Poly:
    """The condition `a` where `test` holds, and `b` elsewhere."""
    if a == b or TRUE in (a, b):
        return (
            a if a == b else apply("or", test, b) if a == TRUE else apply("or", opposite(test), a)
        )
    return apply("or", apply("and", test, a), apply("and", opposite(test), b))


def _congruent(value: Value, kind: Type) -> Poly:
    """The simplest formula that has the value's low bits, as many as `kind` has."""
    wraps_again = kind.bits < value.type.bits or (
        kind.bits == value.type.bits and not value.type.signed
    )
    wraps_again |= kind.bits == value.type.bits and not kind.signed
    return value.unwrapped if value.unwrapped is not None and wraps_again else value.number
