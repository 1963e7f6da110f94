"""The same bytes under another shape: reshapes, and views as a narrower type."""

from typing import Any

import numpy as np
import sympy
from sympy import Integer, Mul

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor, elementwise, is_number, may_be_copied
from fusersym.frontend.ops.kinds import BOOL, supported, with_byte_order
from fusersym.frontend.ops.operands import fresh
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.sizing import Shape, Sizing, as_fractions, listed
from fusersym.frontend.ops.trace import trace_of
from fusersym.frontend.ops.views import squeeze, transpose
from fusersym.ir import DType, IterDomain, Rearrange, Tensor, TensorDomain, Unpack
from fusersym.ir.operations import define
from fusersym.ir.reshape import reshaped
from fusersym.ir.substitution import substitute
from fusersym.symbolic import Div, Expr, Mod, equal


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tensor:
    if order == "F":
        return transpose(reshape(transpose(a), listed(shape)[::-1]))
    if order != "C":
        raise DefinitionError(f'A fusion has no memory order, so use "C" or "F", not {order!r}.')
    source, sizing = as_tensor(a), Sizing(a, shape)
    new = _completed(source.extents, shape, sizing)
    old, new = (tuple(map(sizing.canonical, sizes)) for sizes in (source.extents, new))
    if 0 in new:
        domain = TensorDomain.of(map(IterDomain.of_size, new))
        places: tuple[int | None, ...] = (None,) * len(old)
    else:
        domain, places = reshaped(old, new, sizing.context)
        # A merge multiplies extents, where the facts may give a simpler name to the product.
        made = zip(domain.logical, new, strict=True)
        named = {a: IterDomain(n) for a, n in made if a.extent != n and a not in domain.root}
        domain = substitute(domain, named)
    output = Tensor(domain, source.dtype, witness=sizing.trace)
    define(Rearrange((output,), (source,), "reshape", places, facts=sizing.facts))
    return output.copy() if copy else output


def _completed(old: Shape, shape: Any, sizing: Sizing) -> Shape:
    """The new shape with its -1 worked out, once it is known to hold as many elements."""
    given = tuple(map(sizing.integer, listed(shape)))
    known = sizing.shape([size for size in given if size != -1])
    unknowns = len(given) - len(known)
    if unknowns == 0 and _same_count(old, known, sizing):
        return known
    if unknowns == 1 and 0 not in known:
        elements, per_step = _ratio(old, known, sizing)
        if sizing.expect(equal(Mod(elements, per_step), 0)):
            k = given.index(Integer(-1))
            return (*known[:k], sizing.extent(Div(elements, per_step)), *known[k:])
    cause = "only one size may be -1" if unknowns > 1 else "the numbers of elements must agree"
    raise DefinitionError(f"Cannot reshape {sizing.show(old)} to {sizing.show(given)}: {cause}.")


def _same_count(old: Shape, new: Shape, sizing: Sizing) -> bool:
    if 0 in old + new:
        return sizing.expect(equal(Mul(*old), Mul(*new)))
    have, want = _ratio(old, new, sizing)
    quotients = list(sympy.ordered(want.atoms(Div)))
    if quotients and sympy.factor(have / as_fractions(want, quotients)) == 1:
        return all(sizing.expect(equal(Mod(*q.args), 0)) for q in quotients)
    return sizing.same(have, want) or sizing.expect(equal(have, want))


def _ratio(old: Shape, new: Shape, sizing: Sizing) -> tuple[Expr, Expr]:
    """The two numbers of elements, less their common factors."""
    ratio = sizing.canonical(Mul(*old) / Mul(*new))
    ratio = as_fractions(ratio, sizing.exact_quotients(ratio))
    return (sympy.factor(ratio) if ratio.has(sympy.Add) else ratio).as_numer_denom()


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Tensor:
    """Unlike a reshape, it copies whatever has gaps."""
    is_view = not (trace := trace_of(a)) or trace.memory.is_dense(a)
    return reshape(a, -1, order) if is_view else may_be_copied(reshape(a, -1, order))


def view_as_scalar(x: Any, dtype: Any) -> Tensor:
    """View each element as a vector of ``dtype``, along a new last axis, in memory's order."""
    source, target = as_tensor(x), with_byte_order(dtype)
    if target.itemsize > source.itemsize or BOOL in (source.dtype, target):
        raise DefinitionError(
            f"Cannot view {source.dtype} as {target}: the new type may be no wider, and neither "
            "may be bool. Use astype to convert values."
        )
    if not source.dtype.isnative:
        source = _swapped(source)
    if target.isnative:
        return _unpacked(source, target)
    return squeeze(_unpacked(_swapped(_unpacked(source, _unsigned(target))), target), -1)


def _unpacked(source: Tensor, target: DType) -> Tensor:
    output = fresh([*source.extents, Integer(source.itemsize // target.itemsize)], target, [source])
    define(Unpack((output,), (source,)))
    return output


def _swapped(source: Tensor) -> Tensor:
    """The bytes of each element in reverse, as an unsigned integer."""
    bits = _unsigned(source.dtype)
    return elementwise("byteswap", [squeeze(_unpacked(source, bits), -1)], [bits], bits)


def _unsigned(dtype: DType) -> DType:
    return supported(f"u{dtype.itemsize}")


def view(x: Tensor, dtype: Any = None) -> Tensor:
    """``ndarray.view``: the narrower elements lengthen the last axis."""
    if dtype is None or with_byte_order(dtype) == x.dtype:
        return transpose(x, range(x.ndim))
    parts = view_as_scalar(x, dtype)
    if parts.itemsize == x.itemsize:
        same = squeeze(parts, -1)
        return same.astype(supported(dtype), copy=False) if is_number(x) else same
    if not x.ndim:
        raise DefinitionError("A tensor with no axes can only be viewed as a type of its width.")
    return reshape(parts, (*x.extents[:-1], x.extents[-1] * parts.extents[-1]))
