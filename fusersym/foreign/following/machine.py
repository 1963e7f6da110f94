"""A language's arithmetic, with what is known at one place in a kernel put to use at once."""

from dataclasses import replace

from fusersym.foreign.following.knowledge import SMALL, Knowledge
from fusersym.foreign.following.records import Path
from fusersym.symbolic.reading.integers import ANY, BOOL, INT, Arithmetic, Need, Type, Value
from fusersym.symbolic.reading.languages import Language
from fusersym.symbolic.reading.source import Source
from fusersym.symbolic.terms import ONE, ZERO, Op, Poly, apply, constant

LONG = Type(64, True)
_HASHING = 2**24
"""A greater factor is more likely to scramble an index than to be a stride."""


class Machine(Arithmetic):
    """While it is `guessing`, nothing wraps and nothing is negative. A guess is checked later."""

    def __init__(self, source: Source, language: Language, known: Knowledge) -> None:
        super().__init__(source, language)
        self.known = known
        self.path: Path = ()
        self.guessing = 0

    def needing(
        self, value: Value, condition: Poly, fault: str, is_overflow: bool = False
    ) -> Value:
        if self.guessing or self.known.is_evident(condition, self.path):
            return value
        return replace(value, needs=value.needs | {Need(condition, fault, is_overflow, self.at)})

    def _wrapped(self, formula: Poly, kind: Type, *operands: Value) -> Value:
        """A value that fits at small sizes is taken to fit. Any other wraps as the type does.

        So does one that may be meant to wrap, as it is narrow or looks like a hash.
        """
        plain, known, span = self.result(formula, kind, *operands), self.known, 2**kind.bits
        if formula.is_constant:
            return super()._wrapped(formula, kind, *operands)
        if self.guessing:
            return plain
        above, below = (
            apply("<=", constant(kind.least), formula),
            apply("<", formula, constant(kind.end)),
        )
        fault = f"overflows an integer of {kind.bits} bits"
        is_meant = kind.bits < INT.bits or (
            kind.bits == INT.bits and max(map(abs, formula.terms.values())) > _HASHING
        )
        if known.is_evident(below, self.path, None if is_meant else SMALL):
            if kind.signed and known.is_evident(above, self.path, None if is_meant else SMALL):
                return self.needing(plain, apply("and", above, below), fault, True)
            if not kind.signed and known.proves(above, self.path):
                return self.needing(plain, below, fault, True)
            once = apply("<=", constant(-span), formula)
            if not kind.signed and known.is_evident(once, self.path, SMALL):
                wrapped = apply("if", above, formula, formula + span)
                value = replace(plain, formula=wrapped, unwrapped=formula)
                return self.needing(value, apply("and", once, below), fault, True)
        return super()._wrapped(formula, kind, *operands)

    def common(self, *values: Value) -> list[Value]:
        """In Triton, a ``constexpr`` takes the type of the other operand, if it fits that."""
        if self.language == "triton" and any(x.type not in (ANY, BOOL) for x in values):
            values = tuple(self.typed(x) for x in values)
        return super().common(*values)

    def typed(self, value: Value) -> Value:
        """As Triton holds it in a variable."""
        if value.type not in (ANY, BOOL):
            return value
        is_long = value.formula.is_constant and not INT.least <= value.formula.offset < INT.end
        return self.result(value.number, LONG if is_long else INT, value)

    def binary(self, sign: str, a: Value, b: Value) -> Value:
        if sign == "+" and not b.formula and not (a.type == b.type == BOOL):
            a, b = self.common(a, b)
            return replace(self.result(a.formula, a.type, a, b), unwrapped=a.unwrapped)
        if sign == "&" and not (a.type == b.type == BOOL):
            a, b = sorted(self.common(a, b), key=lambda x: x.formula.is_constant)
            step = -b.formula.offset % 2**a.type.bits
            is_mask = b.formula.offset < 0 if a.type.signed else True
            if b.formula.is_constant and is_mask and step.bit_count() == 1 and a.type.declared:
                rounded = apply("//", a.formula, constant(step)) * step  # It clears the low bits.
                return self.result(rounded, a.type, a, b)
        return super().binary(sign, a, b)

    def _rounding(self, sign: str, a: Value, b: Value) -> Op:
        down: Op = "//" if sign == "//" else "%"
        if self.language == "triton" and a.type == b.type == ANY:  # Python computes these.
            return down
        if a.formula.is_constant and b.formula.is_constant and a.type.signed:
            return "truncdiv" if sign == "//" else "truncmod"
        signs = apply("<=", ZERO, a.formula), apply("<=", ZERO, b.formula)
        if self.guessing or all(self.known.proves(x, self.path) for x in signs):
            return down
        return super()._rounding(sign, a, b)

    def divide(self, op: Op, a: Value, b: Value) -> Value:
        """The formula has a value everywhere, since it may be evaluated outside its branch."""
        nonzero = apply("!=", b.formula, ZERO)
        if self.guessing or self.known.proves(apply("<", ZERO, b.formula)):
            return self.result(self.known.divided(op, a.formula, b.formula or ONE), a.type, a, b)
        b = self.needing(b, nonzero, "divides by zero")
        divisor = apply("if", self.known.decided(nonzero, ()), b.formula, ONE)
        if self.known.proves(apply("<=", ZERO, b.formula)):
            divisor = apply("max", b.formula, ONE)
        return self.result(apply(op, a.formula, divisor), a.type, a, b)

    def _power_of_two(self, count: Poly) -> Poly:
        is_safe = count.is_constant or self.known.is_evident(apply("<=", ZERO, count))
        return super()._power_of_two(count if is_safe else apply("max", count, ZERO))
