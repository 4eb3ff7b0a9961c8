"""Sums that skip their zero weights: each channel walks a list of the places where it has one that is not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel, kernels, map_kernels
from edgewright.ir.scalar import ONE, Expr, axis, reduce
from edgewright.ir.tensors import Tensor, guard_of
from edgewright.ir.traverse import reductions, substitute
from edgewright.mapping.candidates import Candidate
from edgewright.mapping.products import Products
from edgewright.schedule.flatten import address, flatten
from edgewright.schedule.site import Site

_LEAST_ZEROS = 0.3
_CLASSES = 3  # of channels, whose lists are padded to one length and share their code


def without_zeros(direct: Sequence[Candidate], site: Site, repeats: int) -> Iterator[Candidate]:
    """From the best candidate that multiplies one element at a time, and reads its input with no mask."""
    for candidate in direct if site.core.vectors is None else ():
        main, *others = (kernel for kernel in kernels(candidate.body) if reductions(kernel.value))
        products = Products.of(*reductions(main.value))
        if products is None or others or main.instruction or guard_of(products.access) is not ONE:
            continue
        if found := _by_lists(main):
            parts, share = found
            body = map_kernels(candidate.body, lambda kernel: parts if kernel is main else [kernel])  # noqa: B023
            yield Candidate.of(f"{share:.0%} of the weights skipped", candidate.manner, body, site, repeats)
        return


def _by_lists(kernel: Kernel) -> tuple[list[Kernel], float] | None:
    (reduction,) = reductions(kernel.value)
    products, column = Products.of(reduction), kernel.axes[-1] if kernel.axes else None
    if products is None or column is None or products.weight.free != {column, *products.axes}:
        return None
    weights = evaluate(products.weight, [column, *products.axes]).reshape(column.extent, -1)
    if column in products.access.free or np.mean(weights == 0) < _LEAST_ZEROS or not address(products.access).affine:
        return None
    place = address(products.access)
    offsets = evaluate(place.part(lambda term: term in products.axes).expr, products.axes).ravel()
    start = place.part(lambda term: term not in products.axes, place.offset).expr
    counts, parts, kept = np.count_nonzero(weights, 1), [], 0
    for channels in _classes(counts):
        length = min(-(-max(int(counts[channels].max()), 1) // 4) * 4, weights.shape[1])
        taken = np.sort(np.argsort(weights[channels] == 0, 1, kind="stable")[:, :length], 1)
        member, entry = axis(column.name, len(channels)), axis("entry", length)

        def table(name: str, values: Array, *index: Expr) -> Expr:
            return Tensor.holding(name, values)[index]

        x = products.access.attr.flat[start + table("places", offsets[taken], member, entry)]
        summed = reduce(
            "sum", [entry], x * table("weights", np.take_along_axis(weights[channels], taken, 1), member, entry)
        )
        moves = {reduction: summed, column: table("channels", channels, member)}
        part = kernel.mapped(lambda expr: substitute(expr, moves))  # noqa: B023
        parts.append(flatten(replace(part, axes=(*kernel.axes[:-1], *[member] * (member.extent > 1)))))
        kept += taken.size
    return parts, 1 - kept / weights.size


def _classes(counts: Array) -> list[Array]:
    """Channels in order of their counts, cut wherever that saves the most padding."""
    groups = [np.argsort(counts, kind="stable")]

    def best_cut(group: Array) -> tuple[int, int]:
        saved = (counts[group[-1]] - counts[group]) * np.arange(1, len(group) + 1)
        return int(saved.max()), int(saved.argmax()) + 1

    while len(groups) < _CLASSES:
        (saved, cut), number = max((best_cut(group), n) for n, group in enumerate(groups))
        if saved < 0.05 * counts.sum() or not saved:
            break
        groups[number : number + 1] = groups[number][:cut], groups[number][cut:]
    return groups
