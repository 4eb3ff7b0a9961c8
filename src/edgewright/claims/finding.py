"""Searching a graph for claims: first recurrences, then regions without weights, and last the other products."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from edgewright.claims.cells import Fitting, Layer, named
from edgewright.claims.cones import Cone, block_of, is_pointwise, is_weighted
from edgewright.claims.elements import Elements
from edgewright.claims.gates import Gates
from edgewright.claims.loops import Outcome, with_steps
from edgewright.claims.sizing import Claim
from edgewright.claims.templates import Cell, Whole
from edgewright.claims.wholes import claim_for, folds, regions_to
from edgewright.ir import nn
from edgewright.ir.control import KeepOp
from edgewright.ir.elements import Array, f32
from edgewright.ir.graph import main_function, operations
from edgewright.ir.scalar import Expr, axis
from edgewright.ir.traverse import Linear
from edgewright.matching.refusal import Refused

_MOST_CUTS, _REACH = 12, 8


@dataclass(eq=False)
class _Step:
    """A cell that the model spells out, with the values that each of the command's views stands for."""

    fitting: Fitting
    gives: dict[str, SSAValue]


@dataclass
class Finder:
    """`admit` raises `Refused` for a claim that must not be made, and takes note of any other."""

    module: ModuleOp
    cells: Sequence[Cell]
    wholes: Sequence[Whole]
    admit: Callable[[Claim], None]
    elements: Elements = field(default_factory=Elements)
    claims: list[Claim] = field(default_factory=list)
    refusals: dict[SSAValue, dict[tuple[str, str], str]] = field(default_factory=dict)  # by command

    def __post_init__(self) -> None:
        self.values = [op.result for op in operations(self.module) if isinstance(op, nn.OperatorOp)][::-1]
        self.claimed: dict[SSAValue, Claim] = {}
        self._count_users()

    def _count_users(self) -> None:
        """Of the graph as the claims so far leave it."""
        self.users: dict[SSAValue, set[object]] = {}
        ends = [op for op in main_function(self.module).body.walk() if op.next_op is None or isinstance(op, KeepOp)]
        pending: list[Operation | Claim] = list(ends)
        seen = set(pending)
        while pending:
            user = pending.pop()
            for value in self.elements.origins(user.numbers) if isinstance(user, Claim) else user.operands:
                self.users.setdefault(value, set()).add(user)
                maker = self.claimed.get(value, value.owner)
                if isinstance(maker, Operation | Claim) and maker not in seen:
                    seen.add(maker)
                    pending.append(maker)

    def _open(self) -> Iterator[SSAValue]:
        return (value for value in self.values if value in self.users and value not in self.claimed)

    def _refuse(self, value: SSAValue, cell: Cell | Whole, refusal: Refused) -> None:
        self.refusals.setdefault(value, {}).setdefault(cell.job.command, str(refusal))

    def _take(self, root: SSAValue, options: Sequence[Claim]) -> bool:
        for claim in sorted(
            options,
            key=lambda claim: (claim.sized.number(claim.job.cycles), sum(map(claim.sized.nbytes, claim.job.views))),
        ):
            try:
                self.admit(claim)
            except Refused as refusal:
                self.refusals.setdefault(root, {})[claim.job.command] = str(refusal)
                continue
            self.claims.append(claim)
            self.claimed |= dict.fromkeys(claim.results, claim)
            self._count_users()
            return True
        return False

    def _feedbacks(self, layer: Layer, cell: Cell) -> Iterator[dict[str, Array]]:
        """What the command's own last results may stand for: a state, any input of their size, or nothing."""
        sums = [own for gate in layer.split.gates for own in layer.sums_of(gate)][::-1]
        stale = (own.inputs[0] for own in sums if own.inputs.shape == (1, layer.unit.extent) and own.places is None)
        sources = [state.numbers for state in layer.carried] or list(stale)
        for picks in itertools.product([*sources, None], repeat=len(cell.fed_back)):
            yield {view: numbers for view, numbers in zip(cell.fed_back, picks) if numbers is not None}

    def _fittings(
        self, root: SSAValue, layer: Layer, cells: Sequence[Cell], suits: Callable[[Fitting], bool] = bool
    ) -> Iterator[Fitting]:
        """The first for each command."""
        for cell in cells:
            try:
                options = (
                    Fitting(layer, cell, choice, fed)
                    for choice in layer.choices_for(cell)
                    for fed in self._feedbacks(layer, cell)
                )
                for fitting in filter(suits, options):
                    try:
                        fitting.sized(layer.row.extent), fitting.first_values()
                    except Refused as refusal:
                        self._refuse(root, cell, refusal)
                        continue
                    yield fitting
                    break
            except Refused as refusal:
                self._refuse(root, cell, refusal)

    def _looped(self, root: SSAValue, layer: Layer, outcome: Outcome) -> None:
        def suits(fitting: Fitting) -> bool:
            """Each state must go through the view that gives its next value."""
            equal, summed = fitting.choice.equal, [own.inputs[0] for g in layer.split.gates for own in layer.sums_of(g)]
            held = {view: fitting.choice.given[access] for view, access in fitting.cell.states.items()}
            for state in layer.carried:
                views = [view for view, leaf in held.items() if leaf is state.leaf]
                fed = [view for view, numbers in fitting.fed_back.items() if numbers is state.numbers]
                if any(state.following not in equal[view] for view in (*views, *fed)):
                    return False
                if not fed and any(np.array_equal(state.numbers, inputs) for inputs in summed):
                    return False
            still = all(leaf in [state.leaf for state in layer.carried] for leaf in held.values())
            return still and all(any(value in same for same in equal.values()) for value, _ in outcome)

        options = []
        for fitting in self._fittings(root, layer, [cell for cell in self.cells if cell.is_stateful], suits):
            try:
                claim, written = fitting.claim(layer.cone.block, fitting.inputs, f"{layer.row.extent} step(s)")
                views = [[view for view, same in fitting.choice.equal.items() if value in same] for value, _ in outcome]
                claim.results[root] = [written(own[-1], steps) for own, (_, steps) in zip(views, outcome)]
                options.append(claim)
            except Refused as refusal:
                self._refuse(root, fitting.cell, refusal)
        self._take(root, options)

    def _beside(self, cone: Cone, size: int) -> list[SSAValue]:
        """Its values that others need; and what else is made of them alone, as a potential is beside a spike."""
        known, owners = [value for value in cone.values if is_pointwise(value)], {v.owner for v in cone.values}
        found = [v for v in known[:-1] if nn.operand_of(v).size == size and not self.users.get(v, set()) <= owners]
        for value in known:
            for other in (use.operation.result for use in value.uses if isinstance(use.operation, nn.OperatorOp)):
                alone = all(x in known or nn.operand_of(x).data for x in nn.inputs_of(other))
                if alone and other not in known and cone.follows(other) and is_pointwise(other):
                    known += [other] * (len(found) < _REACH and nn.operand_of(other).size == size)
                    found += [other] * (other in known)
        return found

    def _layer(
        self, root: SSAValue, cone: Cone, rows: int, bare: bool | None = None
    ) -> tuple[Layer, dict[Expr, SSAValue]]:
        """With the model's tensor for each of its values. Only a cell is given `bare`."""
        size = nn.operand_of(root).size
        row, unit = axis("row", rows), axis("unit", size // rows)
        roots, own = [cone.at(root, flat := row * unit.extent + unit)], cone.values
        roots += [cone.at(value, flat) for value in (self._beside(cone, size) if bare is not None else ())]
        split = Gates(roots, lambda expr: expr.constant, bool(bare))
        whole = (
            (v, e)
            for (v, at), e in cone.inner.items()
            if Linear.of(at) == Linear.of(flat) and nn.operand_of(v).size == size
        )
        parts = [(split.value_of(expr), value) for value, expr in whole if is_pointwise(value) or is_weighted(value)]
        tensors = {split.values[0]: root} | {
            e: v for e, v in parts if e is not None and e.real and e is not split.values[0]
        }
        return Layer(cone, self.elements, row, unit, split, list(tensors), named(own), members=own), tensors

    def _behind(self, root: SSAValue) -> list[SSAValue]:
        """The values that a cone may reach, the nearest first."""
        cone, found, front = Cone(block_of(root), self.claimed), [root], [root]
        for _ in range(_REACH):
            inputs = (x for value in front if not is_weighted(value) for x in nn.inputs_of(value))
            found += (front := [x for x in dict.fromkeys(inputs) if x not in found and cone.follows(x)])
        return found

    def _step(self, root: SSAValue) -> _Step | None:
        """An unrolled cell's state is what the cell before gave, so the cone is also tried cut at each such value."""
        behind, cells = self._behind(root), [cell for cell in self.cells if cell.is_stateful]
        if (
            not cells
            or not is_pointwise(root)
            or nn.operand_of(root).element != f32
            or not any(map(is_weighted, behind))
        ):
            return None
        joins = (v for v in behind[1:] if is_pointwise(v) and nn.operand_of(v).size == nn.operand_of(root).size)
        ends = (v for v in joins if len(self.users.get(v, ())) > 1 or not any(map(is_weighted, self._behind(v))))
        shared = itertools.islice(ends, _MOST_CUTS)
        for bare, cut in itertools.product((False, True), [(), *([value] for value in shared)]):
            try:
                layer, tensors = self._layer(root, Cone(block_of(root), {*self.claimed, *cut}), 1, bare)
                able = [
                    cell
                    for cell in cells
                    if layer.states or len(cell.synapses) > 1 or (cell.fed_back and not cell.states)
                ]
            except Refused:
                continue
            found = list[tuple[int, int, int, _Step]]()
            for fitting in self._fittings(root, layer, able):
                equal = fitting.choice.equal
                gives = {view: tensors[same[0]] for view, same in equal.items() if same}
                if layer.states or len(layer.split.gates) > 1 or fitting.fed_back:
                    cycles = fitting.sized(1).number(fitting.cell.job.cycles)
                    found.append((-len(fitting.fed_back), cycles, len(found), _Step(fitting, gives)))
            if found:
                return min(found)[-1]
        return None

    def _chained(self, step: _Step, earlier: _Step) -> _Step | None:
        """The same cell, fed with what the one before gives, if it is the next step of that."""
        fitting, gives = step.fitting, {view: self.elements.of(value) for view, value in earlier.gives.items()}
        if (
            fitting.cell is not earlier.fitting.cell
            or fitting.cell.job.loop is None
            or not gives.keys() >= fitting.cell.fed_back.keys()
        ):
            return None
        try:
            fitting = Fitting(
                fitting.layer, fitting.cell, fitting.choice, {view: gives[view] for view in fitting.cell.fed_back}
            )
            follows = all(
                np.array_equal(numbers, gives.get(view, ())) for view, numbers in fitting.first_values().items()
            )
            return replace(step, fitting=fitting) if follows else None
        except Refused:
            return None

    def _alike(self, first: Fitting, other: Fitting) -> bool:
        try:
            ours, theirs = (fitting.constants(fitting.sized(1)) for fitting in (first, other))
        except Refused:
            return False
        return all(np.array_equal(values, theirs[view]) for view, values in ours.items())

    def _needs(self, numbers: Array, values: set[SSAValue]) -> bool:
        pending, seen = self.elements.origins(numbers), set[SSAValue]()
        while pending and not values.intersection(pending[-1:]):
            seen.add(value := pending.pop())
            owner = value.owner
            pending += [
                x for op in (owner.walk() if isinstance(owner, Operation) else ()) for x in op.operands if x not in seen
            ]
        return bool(pending)

    def _runs(self, steps: Sequence[_Step]) -> list[list[_Step]]:
        """Steps of one recurrence become one command, unless a step's input needs the steps before."""
        runs: list[list[_Step]] = []
        for step in steps:
            for run in runs:
                if (later := self._chained(step, run[-1])) is None:
                    continue
                starts = (
                    replace(
                        run[0], fitting=Fitting(run[0].fitting.layer, later.fitting.cell, run[0].fitting.choice, fed)
                    )
                    for fed in self._feedbacks(run[0].fitting.layer, later.fitting.cell)
                )
                first = next((start for start in (run[0], *starts) if self._alike(start.fitting, later.fitting)), None)
                if first and not self._needs(
                    later.fitting.inputs, {value for own in run for value in own.gives.values()}
                ):
                    run[:] = first, *run[1:], later
                    break
            else:
                runs.append([step])
        return runs

    def _take_run(self, run: Sequence[_Step]) -> None:
        first, root = run[0].fitting, next(iter(run[-1].gives.values()))
        try:
            inputs = np.vstack([step.fitting.inputs for step in run])
            claim, written = first.claim(
                first.layer.cone.block, inputs, f"{len(run)} step(s), spelled out in the model"
            )
            claim.sources = tuple(dict.fromkeys(name for step in run for name in step.fitting.layer.sources))
            for number, step in enumerate(run):
                kept = (v for v in step.gives if first.cell.row in first.cell.written[v].free or step is run[-1])
                claim.results |= {step.gives[view]: [written(view, number)] for view in kept}
            self._take(root, [claim])
        except Refused as refusal:
            self._refuse(root, first.cell, refusal)

    def _product(self, root: SSAValue) -> None:
        """With what follows it, if no one else needs the values between."""
        if not (is_pointwise(root) or is_weighted(root)) or nn.operand_of(root).element != f32:
            return
        operand, options = nn.operand_of(root), []
        for rows in (
            dict.fromkeys([operand.size // (*operand.shape[-1:], 1)[0], 1])
            if any(map(is_weighted, self._behind(root)))
            else ()
        ):
            try:
                layer, _ = self._layer(root, cone := Cone(block_of(root), self.claimed), rows)
                owners = {value.owner for value in cone.values}
                if layer.states or not all(self.users[value] <= owners for value in cone.values if value is not root):
                    return
            except Refused:
                return
            for fitting in self._fittings(root, layer, [c for c in self.cells if rows == 1 or not c.is_stateful]):
                try:
                    claim, written = fitting.claim(cone.block, fitting.inputs, f"{rows} row(s)")
                    view = next(view for view, same in fitting.choice.equal.items() if layer.values[0] in same)
                    claim.results[root] = [written(view, slice(None))]
                    options.append(claim)
                except Refused as refusal:
                    self._refuse(root, fitting.cell, refusal)
            if self._take(root, options):
                return

    def search(self) -> None:
        for root in self._open():
            try:
                if found := with_steps(root, set(self.claimed), self.elements):
                    self._looped(root, *found)
            except Refused as refusal:
                for cell in (cell for cell in self.cells if cell.is_stateful):
                    self._refuse(root, cell, refusal)
        steps, inside = [], set[SSAValue]()
        for root in self._open():
            if root not in inside and (step := self._step(root)):
                steps.append(step)
                inside.update(step.fitting.layer.members, step.gives.values())
        for run in self._runs(steps[::-1]):
            layer = run[0].fitting.layer
            if len(run) > 1 or layer.states or len(layer.split.gates) > 1:  # or else it is a plain product
                self._take_run(run)
        for root in self._open() if self.wholes and any(map(folds, self.values)) else ():
            for region in regions_to(root, self.claimed, lambda value: self.users.get(value, set())):
                claims = (claim_for(whole, region, block_of(root), self.elements) for whole in self.wholes)
                if self._take(root, [claim for claim in claims if claim]):
                    break
        for root in self._open():
            self._product(root)
