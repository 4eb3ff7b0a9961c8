"""Fine-tuning a changed net to give what the original gives."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.training.augmenting import Augmenter
from edgewright.accuracy.training.differentiable import Call, on_grids
from edgewright.accuracy.training.lessons import Lesson
from edgewright.errors import InputError
from edgewright.ir.elements import Array
from edgewright.ir.operators import MatMul, Softmax

_BATCH, _WINDOW = 64, 24  # samples, and calls of a sequence
_UNCHANGED = 4  # samples of each batch are not augmented, and also learn their labels
_RATE = 0.015  # of each channel's typical weight
_TEMPERATURE = 3.0
_LABEL_WEIGHT = 0.02
_SPARSE = 0.2  # a layer with this share of zeros keeps them


def _forward(net: Net, constants: Mapping[str, Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """On [samples, calls, …]. An output that a softmax gives is taken before it."""
    scores = {step.result: step.inputs[0] for step in net.steps if _is_plain_softmax(net, step.operator, step.result)}
    given, device = on_grids(net, constants), inputs[0].device

    def sample(*sequences: Tensor) -> tuple[Tensor, ...]:
        kept = [
            torch.as_tensor(np.zeros(net.shape(s.name), net.types[s.name].element.dtype), device=device)
            for s in net.states
        ]
        rows = []
        for arguments in zip(*(sequence.unbind() for sequence in sequences)):
            call = Call(net, given)
            call.set([*net.inputs, *(state.name for state in net.states)], [*arguments, *kept])
            call.run(net.steps)
            kept = [call.values[state.kept] for state in net.states]
            rows.append([call.values[scores.get(name, name)] for name in net.outputs.values()])
        return tuple(torch.stack(column) for column in zip(*rows))

    return list(torch.vmap(sample)(*inputs))


def _is_plain_softmax(net: Net, operator: object, result: str) -> bool:
    return operator == Softmax(net.types[result].rank - 1)


class _Weights:
    """Folded batch norms leave channels of very different sizes, so each learns in units of its own."""

    def __init__(self, net: Net, device: torch.device) -> None:
        self.start = {name: torch.tensor(values, device=device) for name, values in net.constants.items()}
        self.units: dict[str, Tensor] = {}
        for step in net.layers():
            rows, bias = net.rows(step)
            sizes = np.sqrt(np.mean(rows**2, 1))
            sizes = np.maximum(sizes, 0.1 * sizes.mean())
            units = sizes[:, None] * (rows != 0 if np.mean(rows == 0) > _SPARSE else np.ones_like(rows))
            laid = units.T if isinstance(step.operator, MatMul) else units.reshape(net.shape(step.inputs[1]))
            for name, values in zip(step.inputs[1:], (laid, sizes + 0.3 * np.sqrt(np.mean(bias**2)))):
                self.units[name] = torch.tensor(values, dtype=torch.float32, device=device)
        self.moves = {name: torch.zeros_like(self.start[name], requires_grad=True) for name in self.units}

    def now(self) -> dict[str, Tensor]:
        return self.start | {name: self.start[name] + move * self.units[name] for name, move in self.moves.items()}


class _Batches:
    def __init__(self, lesson: Lesson, device: torch.device, seed: int) -> None:
        data: Dataset = lesson.data
        self.lesson, self.device, self.chance = lesson, device, np.random.default_rng(seed)
        self.generator = torch.Generator(device).manual_seed(seed)
        self.inputs = [torch.tensor(rows, device=device) for rows in data.inputs]
        self.window = min(_WINDOW, *map(len, data.samples))
        self.starts = np.concatenate([run[: len(run) - self.window + 1] for run in data.samples])
        self.size = max(_BATCH // math.isqrt(self.window), 4 * _UNCHANGED)

    def __next__(self) -> tuple[Array, list[Tensor]]:
        starts = self.chance.choice(self.starts, self.size)
        calls = torch.as_tensor(starts[:, None] + np.arange(self.window), device=self.device)
        plain = [rows[calls] for rows in self.inputs]
        return starts, [
            torch.cat([x[:_UNCHANGED], y]) for x, y in zip(plain, self._changed([x[_UNCHANGED:] for x in plain]))
        ]

    def _changed(self, inputs: list[Tensor]) -> list[Tensor]:
        augment = self.lesson.augment
        if not callable(augment):
            return [Augmenter(x, self.generator).varied() if augment and x.is_floating_point() else x for x in inputs]
        first = inputs[0].cpu().numpy()
        shown = first if self.lesson.data.sequences else first[:, 0]
        shown = shown.squeeze(shown.ndim - first.ndim + 2) if first.ndim > 3 and first.shape[2] == 1 else shown
        try:
            changed = np.array(augment(shown.copy(), self.chance), first.dtype, order="C").reshape(first.shape)
        except Exception as problem:  # the user's own code
            raise InputError(f"augment(x, generator) must give samples like x, {shown.shape}: {problem}") from problem
        return [torch.tensor(changed, device=self.device), *inputs[1:]]


def _loss(found: Tensor, wanted: Tensor, classes: bool) -> Tensor:
    if not classes:
        return (found - wanted).square().mean() / (wanted.var(correction=0) + 1e-12)
    ours, theirs = ((x / _TEMPERATURE).log_softmax(-1) for x in (found, wanted))
    return (theirs.exp() * (theirs - ours)).sum(-1).mean() * _TEMPERATURE**2


def distilled(student: Net, lesson: Lesson, steps: int, seed: int, progress: Callable[[str], object]) -> Net:
    """On a GPU, if PyTorch has one. A net with grids learns through them."""
    device, teacher = torch.device("cuda" if torch.cuda.is_available() else "cpu"), lesson.teacher
    weights, known, batches = _Weights(student, device), _Weights(teacher, device).start, _Batches(lesson, device, seed)
    if not weights.moves:
        return student
    softened = {step.result for step in teacher.steps if _is_plain_softmax(teacher, step.operator, step.result)}
    kinds = [
        name in softened or (lesson.classes is not None and not n) for n, name in enumerate(teacher.outputs.values())
    ]
    optimiser = torch.optim.Adam(weights.moves.values(), betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / (0.05 * steps + 5), 1) * (1 - step / steps)
        starts, inputs = next(batches)
        with torch.no_grad():
            wanted = _forward(teacher, known, inputs)
        found = _forward(student, weights.now(), inputs)
        loss = sum(_loss(a, b, kind) for a, b, kind in zip(found, wanted, kinds) if a.is_floating_point())
        if lesson.classes is not None:
            labels = torch.as_tensor(lesson.classes[starts[:_UNCHANGED]], device=device)
            loss = loss + _LABEL_WEIGHT * torch.nn.functional.cross_entropy(found[0][:_UNCHANGED].flatten(1), labels)
        if not isinstance(loss, Tensor) or not loss.requires_grad:
            raise InputError("no output of the model is a float that its weights move, so it cannot be fine-tuned")
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if torch.nn.utils.clip_grad_norm_(weights.moves.values(), 1.0).isfinite():
            optimiser.step()
        progress(f"fine-tuning: step {step + 1:,} of {steps:,}")
    trained = student.copy()
    trained.constants |= {
        name: values.detach().cpu().numpy() for name, values in weights.now().items() if name in weights.moves
    }
    return trained
