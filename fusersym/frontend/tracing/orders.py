"""The order in memory that a fused function gives the outputs which ask for none."""

from collections.abc import Sequence
from math import prod
from typing import Any

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.ordering import checked_order, with_order
from fusersym.ir import Tensor
from fusersym.ir.layout import Layout
from fusersym.ir.orders import Order, by_letter, by_strides, permutes

#: "F", axes that some output must have, or the orders of some ranks. It is empty for C's.
Orders = str | Order | frozenset[Order]


def checked_option(order: Any) -> str | Order:
    return order if isinstance(order, str) and order in ("C", "F", "K") else checked_order(order)


def orders_for(option: str | Order, layouts: Sequence[Layout]) -> Orders:
    """Under "K", each rank follows the argument that stores the most elements, or the first."""
    if option != "K":
        return "" if option == "C" else option
    ranks = {len(x.shape) for x in layouts}
    largest = (max((x for x in layouts if len(x.shape) == rank), key=_stored) for rank in ranks)
    return frozenset(filter(permutes, (by_strides(x.shape, x.strides) for x in largest)))


def _stored(layout: Layout) -> int:
    return prod(n for n, stride in zip(layout.shape, layout.strides, strict=True) if stride)


def in_orders(outputs: list[Tensor], orders: Orders) -> list[Tensor]:
    if isinstance(orders, str):
        found = [by_letter(orders, y.ndim) for y in outputs if orders]
    elif isinstance(orders, tuple):
        found = [orders]
        if outputs and all(y.ndim != len(orders) for y in outputs):
            raise DefinitionError(
                f"The order {orders} is for {len(orders)} axes, and no result has so many. Give "
                'the axes of a result, or "C", "F" or "K".'
            )
    else:
        found = list(orders)
    by_rank = {len(order): order for order in found if permutes(order)}
    return [
        with_order(y, by_rank[y.ndim]) if y.ndim in by_rank and y.domain.allocation is None else y
        for y in outputs
    ]
