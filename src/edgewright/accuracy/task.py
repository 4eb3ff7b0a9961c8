"""What the user brings to any of the tools: a model, samples and a metric. They are checked against each other here."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgewright import frontends
from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.judging.gathering import gathered
from edgewright.accuracy.judging.limits import Limit, count
from edgewright.accuracy.judging.metrics import Judge, Metric
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.nets.onnx_writer import fingerprint
from edgewright.accuracy.nets.reading import read
from edgewright.accuracy.training.lessons import Augment, Lesson
from edgewright.compiler import whole_numbers
from edgewright.errors import InputError, ModelError
from edgewright.frontends.bound import bound
from edgewright.ir.elements import Array
from edgewright.progress import progress
from edgewright.samples.folders import Pixels
from edgewright.search.journal import digest, version_of
from edgewright.search.trials import Trials

MAX_STEPS = 10_000_000
_TRAINING_SHARE, _MOST_JUDGED = 0.6, 2000
_LEAST_TO_TRAIN = 4  # samples
_DOUBTFUL, _CLEARLY_BETTER = 70, 15  # percent right
_REMEDIES: dict[str, Callable[[Array], Array]] = {
    "divided by 255": lambda x: x / 255,
    "multiplied by 255": lambda x: x * 255,
    "brought from 0:255 to -1:1": lambda x: x / 127.5 - 1,
    "brought from 0:1 to -1:1": lambda x: x * 2 - 1,
    "brought from -1:1 to 0:1": lambda x: (x + 1) / 2,
    "divided by 32,768": lambda x: x / 32768,
}


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)


def net_of(
    model: object,
    example_inputs: object,
    shapes: Mapping[str, Sequence[int]] | None,
    constants: Mapping[str, object] | None,
    state: Mapping[str, str] | None,
) -> Net:
    source = bound(frontends.load(model, example_inputs), constants, state)
    net = read(source, whole_numbers(shapes or {}))
    if not net.layers():
        raise ModelError(f"{source.name} has no convolution or dense layer with float or quantised weights to work on")
    return net


def _with_classes(data: Dataset, net: Net) -> Dataset:
    """One-hot labels become the numbers of their classes."""
    classes = net.shape(next(iter(net.outputs.values())))[-1:]
    if data.labels and all(
        x.shape[-1:] == classes > (1,) and np.all((x == 0) | (x == 1)) and np.all(x.sum(-1) == 1) for x in data.labels
    ):
        return replace(data, labels=[np.asarray(x.argmax(-1)) for x in data.labels])
    return data


@dataclass(frozen=True)
class Task:
    """Quality is judged on `data`. Ranges and weights are fitted on `known`, which fine-tuning keeps apart."""

    net: Net
    metric: Metric
    data: Dataset
    known: Dataset
    steps: int = 0  # of fine-tuning
    augment: Augment = True

    @staticmethod
    def of(
        net: Net,
        samples: object,
        labels: object,
        pixels: Pixels,
        metric: Metric,
        finetune: object = 0,
        augment: Augment = True,
    ) -> "Task":
        data, steps = gathered(net, samples, labels, pixels, warn), count("finetune", finetune, 0, MAX_STEPS)
        data = _with_classes(data, net) if metric in (None, "top1") else data
        if not isinstance(augment, bool) and not callable(augment):
            raise InputError(f"augment is True, False, or a function of samples and a NumPy generator; not {augment!r}")
        if steps and len(data.samples) < _LEAST_TO_TRAIN:
            raise InputError(f"fine-tuning keeps samples aside to judge by: give at least {_LEAST_TO_TRAIN} sequences")
        size = len(data.samples)
        known, judged = data.split(max(round(size * _TRAINING_SHARE), size - _MOST_JUDGED)) if steps else (data, data)
        task = Task(net, metric, judged, known, steps, augment)
        task._check()
        return task

    @cached_property
    def judge(self) -> Judge:
        outputs = outputs_of(self.net, self.data)
        if not all(np.isfinite(rows).all() for rows in outputs):
            raise InputError(f"the model gives NaN or infinity on these samples, {self._span}: check their range")
        return Judge(self.metric, self.data, outputs)

    @cached_property
    def lesson(self) -> Lesson:
        return Lesson.of(self.net, self.known, self.augment, self.judge.classifies)

    @property
    def _span(self) -> str:
        return "which run from " + ", and ".join(f"{x.min():.4g} to {x.max():.4g}" for x in self.data.inputs)

    def _check(self) -> None:
        judge, data = self.judge, self.data
        if all(np.all(rows == rows[:1]) for rows in data.inputs):
            raise InputError("the samples are all alike, so no range can be found from them: give real ones")
        if self.steps:
            self.lesson  # noqa: B018 - PyTorch may be missing
        if judge.metric == "top1" and judge.original < _DOUBTFUL:
            self._doubt(data.first(100))
        elif judge.logarithmic and data.calls >= 50 and len(np.unique(judge.first.argmax(-1))) == 1:
            warn(f"the model gives every sample the same class. Check their layout and their values, {self._span}")

    def _doubt(self, few: Dataset) -> None:
        def right(x: Array) -> float:
            return Judge(
                "top1", few, [np.nan_to_num(outputs_of(self.net, replace(few, inputs=[x, *few.inputs[1:]]))[0])]
            ).original

        x = few.inputs[0]
        changed = {remedy: change(x) for remedy, change in _REMEDIES.items() if x.dtype.kind == "f"}
        for a, b in itertools.combinations(range(1, x.ndim), 2):
            if x.shape[a] == x.shape[b] > 1:
                changed[f"transposed, in their axes {a - 1} and {b - 1}"] = x.swapaxes(a, b)
        scores = {remedy: right(values) for remedy, values in changed.items()}
        said = f"the model is right on only {self.judge.original:.1f}% of these samples, {self._span}"
        if scores and scores[best := max(scores, key=scores.__getitem__)] > right(x) + _CLEARLY_BETTER:
            raise InputError(f"{said}, but on {scores[best]:.0f}% once they are {best}: correct the data")
        if self.judge.original < 1.5 * 100 / max(self.judge.first.shape[-1], 2):
            warn(f"{said}: check their range and layout, and the order of the classes")

    def limit(self, max_loss: object, min_quality: object, most: float | None = None, of_cost: str = "") -> Limit:
        limit = Limit.of(self.judge, max_loss, min_quality, most, of_cost)
        if self.judge.classifies and limit.floor is not None:
            needed = min(max(math.ceil(50 / max(self.judge.original - limit.floor, 1e-9) - 1e-6), 20), 200)
            if self.judge.decisions < needed:
                given = len(self.data.samples) + len(self.known.samples) * bool(self.steps)
                needed = math.ceil(needed * given / self.judge.decisions)
                raise InputError(f"{given} samples are too few to judge {limit.text}: give at least {needed}")
        return limit

    @property
    def key(self) -> str:
        return digest(fingerprint(self.net), self.data.key, self.known.key, self.steps, version_of(self.augment))


@contextmanager
def searching(identity: object, workers: int | None, scheduler: str | None) -> Iterator[Trials]:
    """A search of the same `identity` resumes this one."""
    workers = None if workers is None else count("workers", workers, 0, 256)
    if not isinstance(scheduler, str | None):
        raise InputError(f"scheduler is the address of a Dask scheduler, as in 'tcp://head:8786'; not {scheduler!r}")
    with progress() as step, Trials(digest(identity), workers, scheduler, step) as trials:
        yield trials
