"""Nested arguments and results, as their leaves and a constant that says where each of those goes.

``torch.compile`` reads this code, so it keeps to plain Python.
"""

from collections import OrderedDict
from typing import Any

import torch

#: The kinds of leaf. A tree is one of these, a constant in a tuple, or a container's kind, keys
#: and trees.
TENSOR, NUMBER, OBJECT = "tensor", "number", "object"
Tree = Any
Leaves = dict[str, list[Any]]


def no_leaves() -> Leaves:
    return {TENSOR: [], NUMBER: [], OBJECT: []}


def flattened(value: Any, leaves: Leaves) -> Tree:
    """The tree of a value, whose leaves are added to the others."""
    kind = type(value)
    if value is None or kind is str:
        return (value,)
    if kind is bool:
        return (True,) if value else (False,)  # which settles a symbolic one
    if kind is dict or kind is OrderedDict:
        return kind, tuple(value), tuple([flattened(x, leaves) for x in value.values()])
    kind = tuple if kind is torch.Size else kind
    if kind is list or kind is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return kind, (), tuple([flattened(x, leaves) for x in value])
    is_number = kind is int or kind is float
    leaf = TENSOR if isinstance(value, torch.Tensor) else NUMBER if is_number else OBJECT
    leaves[leaf].append(value)
    return leaf


def rebuilt(tree: Tree, leaves: Leaves) -> Any:
    """The value of a tree. It uses up the leaves."""
    if isinstance(tree, str):
        return leaves[tree].pop(0)
    if len(tree) == 1:
        return tree[0]
    kind, keys, trees = tree
    items = [rebuilt(x, leaves) for x in trees]
    if kind is dict or kind is OrderedDict:
        found = dict(zip(keys, items, strict=True))
        return found if kind is dict else OrderedDict(found)
    return kind(items) if kind is list or kind is tuple else kind(*items)
