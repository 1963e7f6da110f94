"""Replacing one thing by another: in a formula, in one operation, or throughout a fusion.

One walk over dataclass fields serves every kind of node, so a new operation or transform needs
nothing here, and none of its attributes can be lost. A replacement is never searched in turn,
and whatever holds nothing to replace comes back as the same object.
"""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from fusersym.errors import DefinitionError
from fusersym.ir.ancestry import ancestry
from fusersym.ir.composite import Composite
from fusersym.ir.fusion import Fusion
from fusersym.ir.operations import AnyOperation, define
from fusersym.ir.scalar import Scalar
from fusersym.ir.tensor import Tensor
from fusersym.symbolic import Size, formula, symbol, to_expr
from fusersym.symbolic.convert import to_formula


def substitute_in_index(index: Any, replacements: Mapping[Any, Any]) -> Any:
    """Replace symbols or subexpressions of an index or a condition."""
    return _Rewriter(replacements)(index if isinstance(index, sympy.Basic) else to_formula(index))


def substitute_in_operation(
    operation: AnyOperation, replacements: Mapping[Any, Any]
) -> AnyOperation:
    """The operation with operands or outputs replaced. No other tensor is touched."""
    return _Rewriter(replacements)(operation)


def substitute(node: Any, replacements: Mapping[Any, Any]) -> Any:
    """Any other node, such as a domain, with parts of it replaced."""
    return _Rewriter(replacements)(node)


def substitute_in_fusion(fusion: Fusion, replacements: Mapping[Any, Any]) -> Fusion:
    """Replace tensors, scalars or sizes, and rebuild all that depends on them."""
    rewrite = _Rewriter(replacements)
    for old, new in replacements.items():
        _check(fusion, old, new, rewrite)
    for tensor in fusion.input_tensors:
        rewrite.renew(tensor, fusion.names[tensor])
    for operation in fusion.operations:
        inner = operation.body[:-1] if isinstance(operation, Composite) else ()
        if (
            inner
            or rewrite(operation) is not operation
            or any(y._origin is not operation or rewrite.changes(y) for y in operation.outputs)
        ):
            for y in (y for step in inner for y in step.outputs):
                rewrite.renew(y, y.name, always=True)
            outputs = tuple(rewrite.renew(y, y.name, always=True) for y in operation.outputs)
            define(dataclasses.replace(rewrite.rebuilt(operation), outputs=outputs))
    inputs = tuple(
        dict.fromkeys(x for x in rewrite(fusion.inputs) if not isinstance(x, np.generic))
    )
    facts = [fact for fact in rewrite(fusion.facts) if fact is not sympy.true]
    if sympy.false in facts:
        raise DefinitionError("The replacements contradict a fact that the fusion relies on.")
    return Fusion(inputs, rewrite(fusion.outputs), facts=facts)


class _Rewriter:
    """Rewrites each node once, so that what was shared before is shared after."""

    def __init__(self, replacements: Mapping[Any, Any]) -> None:
        if not isinstance(replacements, Mapping):
            raise DefinitionError("Give the replacements as a dict, {old: new}.")
        self._formulas: dict[sympy.Basic, sympy.Basic] = {}
        # By id, because == on tensors is elementwise. Holding the node keeps its id taken.
        self._done: dict[int, tuple[Any, Any]] = {}
        for old, new in replacements.items():
            if isinstance(old, sympy.Basic | Size | str):
                self._formulas[to_expr(old)] = to_expr(new)
            else:
                self._done[id(old)] = old, new

    def __call__(self, node: Any) -> Any:
        if isinstance(node, Tensor):
            return self._done.get(id(node), (node, node))[1]
        if id(node) not in self._done:
            for part in ancestry(node, self._done) if type(node) is Scalar else (node,):
                self._done[id(part)] = part, self.rebuilt(part)
        return self._done[id(node)][1]

    def rebuilt(self, node: Any) -> Any:
        """The node with each of its parts rewritten."""
        if isinstance(node, sympy.Basic):
            new = node.xreplace(self._formulas)
            return node if new == node else new
        if isinstance(node, tuple):
            items = tuple(map(self, node))
            return node if _same(items, node) else items
        if isinstance(node, Mapping):
            old, new = (*node, *node.values()), self((*node, *node.values()))
            return node if _same(new, old) else dict(zip(new, new[len(node) :], strict=False))
        if dataclasses.is_dataclass(node) and not isinstance(node, type):
            parts = {f.name: getattr(node, f.name) for f in dataclasses.fields(node) if f.init}
            changed = {name: new for name, old in parts.items() if (new := self(old)) is not old}
            if type(node) is Scalar and "operands" in changed:
                changed["name"] = re.sub(r"\w+", self._renamed, node.name)
            return dataclasses.replace(node, **changed) if changed else node
        return node

    def _renamed(self, word: re.Match[str]) -> str:
        """A computed scalar is named by its formula, whose sizes may have been replaced."""
        new = self._formulas.get(symbol(word[0]))
        return word[0] if new is None else formula(new) if new.is_Atom else f"({formula(new)})"

    def changes(self, tensor: Tensor) -> bool:
        return not all(self(part) is part for part in (tensor.domain, tensor._witness))

    def renew(self, tensor: Tensor, name: str | None, *, always: bool = False) -> Tensor:
        """A tensor in the place of this one. Its uses follow, unless they were sent elsewhere."""
        if not (always or self.changes(tensor)):
            return tensor
        new = Tensor(self(tensor.domain), tensor.dtype, name, self(tensor._witness))
        self._done.setdefault(id(tensor), (tensor, new))
        return new


def _same(a: tuple[Any, ...], b: tuple[Any, ...]) -> bool:
    return all(x is y for x, y in zip(a, b, strict=True))


def _check(fusion: Fusion, old: Any, new: Any, rewrite: _Rewriter) -> None:
    if isinstance(old, Tensor):
        fits = type(new) is Tensor and (new.extents, new.dtype) == (rewrite(old.extents), old.dtype)
        rule = "shape and dtype must agree"
    elif isinstance(old, Scalar):
        fits = isinstance(new, np.generic) or (isinstance(new, Scalar) and new.function is None)
        rule = "use a NumPy number, or one from fs.scalar"
    else:
        is_tensor = isinstance(old, str) and old in fusion.names.values()
        fits = new is None or (to_expr(old).is_Symbol and not is_tensor)  # None removes a trace.
        rule = "give a single size, or a tensor or scalar as the object"
    if not fits:
        raise DefinitionError(f"{new!r} cannot replace {old!r}: {rule}.")
