"""A tensor's DAG as indexing sees it: with nothing in it that no value depends on."""

from dataclasses import dataclass, replace

from sympy import S

from fusersym.ir import IterDomain, Split, Swizzle, TensorDomain


@dataclass(frozen=True)
class Skeleton:
    """A DAG without broadcasts and swizzles.

    ``domain.leaves`` keeps one entry for each loop. Where the tensor has nothing real, that entry
    is a broadcast that no transform touches. Each swizzle is listed with the axes that it marks.
    """

    domain: TensorDomain
    swizzles: tuple[tuple[Swizzle, IterDomain, IterDomain], ...] = ()


def skeleton(domain: TensorDomain) -> Skeleton:
    """A merge with a broadcast leaves the other input as it is, and a swizzle leaves both."""
    if not any(axis.is_broadcast for axis in domain.root) and not domain.swizzles:
        return Skeleton(domain)
    image = {axis: axis for axis in domain.root if not axis.is_broadcast}
    steps, swizzles = [], []
    for step in domain.transforms:
        inputs = tuple(image[axis] for axis in step.inputs if axis in image)
        if isinstance(step, Swizzle):
            swizzles.append((step, inputs[0], inputs[1]))
            image.update(zip(step.outputs, inputs, strict=True))
        elif len(inputs) == len(step.inputs):
            rebuilt = step if inputs == step.inputs else step.replay(*inputs)
            if rebuilt is not step and isinstance(step, Split) and step in domain.frozen:
                rebuilt = replace(step, source=inputs[0])  # its outputs' types are part of it
            steps.append(rebuilt)
            image.update(zip(step.outputs, rebuilt.outputs, strict=True))
        elif inputs:
            image[step.outputs[0]] = inputs[0]
    leaves = tuple(image.get(leaf) or IterDomain.of_size(S.One) for leaf in domain.leaves)
    logical = tuple(image.get(axis, axis) for axis in domain.logical)
    unused = (axis for axis in (*logical, *leaves) if axis not in image.values())
    root = tuple(dict.fromkeys([*domain.root, *unused]))
    bare = replace(domain, root=root, logical=logical, leaves=leaves, transforms=tuple(steps))
    return Skeleton(bare, tuple(swizzles))
