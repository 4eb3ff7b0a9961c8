"""A net, its samples and its knobs: all that a trial needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.judging.metrics import Judge
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.knobs.moves import Move
from edgewright.accuracy.nets.grids import Calibration
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.nets.onnx_writer import fingerprint
from edgewright.accuracy.widths.costs import Cost, Costs
from edgewright.accuracy.widths.placing import Bits, Precision
from edgewright.accuracy.widths.quantising import Quantiser
from edgewright.ir.elements import Array
from edgewright.ir.operators import Softmax
from edgewright.search.frontier import Combination
from edgewright.search.journal import digest

_ENOUGH_TO_CLIP = 20  # samples or sequences: a few say little of how loud the next one will be


@dataclass(frozen=True)
class Trial:
    outputs: list[Array]
    costs: Costs


@dataclass(frozen=True)
class Study:
    net: Net
    data: Dataset
    quantiser: Quantiser
    bits: Bits
    cost: Cost
    moves: Sequence[Move] = ()

    @cached_property
    def key(self) -> str:
        return digest(
            fingerprint(self.net),
            self.data.key,
            self.quantiser.data.key,
            self.bits,
            self.quantiser.method,
            self.quantiser.integer_io,
            self.cost.__name__,
            self.moves,
        )

    def _ordered(self, recipe: Combination) -> list[Move]:
        return sorted((self.moves[number] for number in recipe), key=lambda move: move.stage)

    def titles(self, recipe: Combination) -> tuple[str, ...]:
        return tuple(move.title for move in self._ordered(recipe))

    def shaped(self, recipe: Combination) -> Net:
        """With its moves made, and still in floats."""
        net = self.net
        for move in self._ordered(recipe):
            net = move.change(net).tidied() if move.change else net
        return net

    def precision(self, recipe: Combination) -> Precision:
        layers = (
            {step.node: self.bits for step in self.net.layers()} if any(not self.moves[n].node for n in recipe) else {}
        )
        for move in (move for move in self._ordered(recipe) if move.bits):
            layers[move.node] = replace(layers.get(move.node, self.bits), **dict(move.bits))  # type: ignore[arg-type]
        return Precision(layers.pop("", self.bits), layers)

    def built(self, recipe: Combination) -> Net:
        return self.quantiser(self.shaped(recipe), self.precision(recipe))

    def costs(self, recipe: Combination) -> Costs:
        return self.cost(self.built(recipe))

    def measured(self, recipe: Combination) -> Trial:
        net = self.built(recipe)
        return Trial(outputs_of(net, self.data), self.cost(net))

    def calibrated_best(self, judge: Judge) -> "Study":
        """Clipping helps most nets, but ruins one whose rare, large values carry the signal."""
        if len(self.quantiser.data.samples) < _ENOUGH_TO_CLIP:
            return replace(self, quantiser=replace(self.quantiser, method="minmax"))
        methods: tuple[Calibration, ...] = ("mse", "minmax", "percentile")
        studies = [replace(self, quantiser=replace(self.quantiser, method=method)) for method in methods]
        return min(studies, key=lambda study: judge(study.probed(()).outputs).distortion)

    def probed(self, recipe: Combination) -> Trial:
        """With a last softmax left unrounded, as 8 bits would hide most changes in small probabilities."""
        net = self.built(recipe).copy()
        costs = self.cost(net)
        for step in (
            step for step in net.steps if isinstance(step.operator, Softmax) and step.result in net.outputs.values()
        ):
            net.grids.pop(step.result, None)
        return Trial(outputs_of(net, self.data), costs)
