"""What users call layers and their loops."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from xdsl.dialects.builtin import ModuleOp

from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, Statement, Steps, repeated_kernels
from edgewright.ir.layers import LayerOp, layers
from edgewright.ir.scalar import Expr, reduce_axes
from edgewright.ir.traverse import reductions

MOVEMENTS = ("transpose", "concat", "pad", "slice", "copy", "gather")  # the operators of layers that compute nothing


def first_source(layer: LayerOp) -> str:
    return next(iter(nn.sources_of(layer)), "layer")


def layer_names(module: ModuleOp) -> dict[LayerOp, str]:
    """A layer has its first node's name. Where a node became several, all but the one with its MACs say their part."""
    firsts = {layer: first_source(layer) for layer in layers(module)}
    shares = Counter(firsts.values())
    return {
        layer: name if layer.fact("macs", 0) or shares[name] == 1 else f"{name} ({layer.fact('operator', 'part')})"
        for layer, name in firsts.items()
    }


def names_matching(pattern: str, names: Iterable[str]) -> set[str]:
    """The name itself; failing that, those that it covers with `*`."""
    known = set(names)
    only_stars = pattern.replace("[", "[[]").replace("?", "[?]")
    return {pattern} & known or {name for name in known if fnmatchcase(name, only_stars)}


def summed_axes(kernel: Kernel) -> list[Expr]:
    return [index for found in reductions(kernel.value) for index in reduce_axes(found)]


def main_kernel(body: Sequence[Statement]) -> Kernel:
    """The one with the most work, whose loops are the layer's."""

    def work(kernel: Kernel, repeats: int) -> int:
        for index in summed_axes(kernel):
            repeats *= index.extent
        return kernel.points * repeats

    return max(repeated_kernels(body), key=lambda entry: work(*entry))[0]


def step_axes(body: Sequence[Statement]) -> list[Expr]:
    return [index for part in body if isinstance(part, Steps) for index in (part.axis, *step_axes(part.body))]


def loops_of(body: Sequence[Statement]) -> str:
    kernel = main_kernel(body)
    groups = {"in turn": step_axes(body), "": kernel.axes, "folded": summed_axes(kernel)}
    told = (" ".join([*(f"{a.name}={a.extent}" for a in axes), kind]).strip() for kind, axes in groups.items() if axes)
    return "; ".join(told)
