"""What the user brings to any of the tools: a model, samples and a metric. They are checked against each other here."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgewright import frontends
from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.judging.doubts import check_labels, check_samples, guesses, span, without_outliers
from edgewright.accuracy.judging.gathering import gathered
from edgewright.accuracy.judging.limits import Limit, count
from edgewright.accuracy.judging.metrics import Judge, Metric
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.knobs.channels import of_fixed_width
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.nets.onnx_writer import fingerprint
from edgewright.accuracy.nets.reading import read
from edgewright.accuracy.training.lessons import Augment, Lesson
from edgewright.accuracy.widths import costs
from edgewright.compiler import whole_numbers
from edgewright.errors import InputError, ModelError
from edgewright.frontends.bound import bound
from edgewright.progress import progress
from edgewright.samples.folders import Pixels
from edgewright.search.journal import digest, version_of
from edgewright.search.trials import Trials
from edgewright.text import printable

MAX_STEPS = 10_000_000
_TRAINING_SHARE, _MOST_JUDGED = 0.6, 2000
_LEAST_TO_TRAIN = 4  # samples
_FEW = 10  # samples or sequences


_NOTABLE_SHARE = 0.2


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)


def note_fixed_widths(net: Net) -> None:
    work, fixed = costs.macs(net), of_fixed_width(net)
    if (share := sum(work.get(node, 0) for node in fixed) / (sum(work.values()) or 1)) >= _NOTABLE_SHARE:
        named = [printable(node) for node in sorted(fixed, key=lambda node: (-work.get(node, 0), node))]
        warn(
            f"no channel can be cut from {', '.join(named[:3])}{' and more' * (len(named) > 3)}, with {share:.0%} of "
            "the MACs. Only other knobs, or a narrower model, can lessen those"
        )


def net_of(
    model: object,
    example_inputs: object,
    shapes: Mapping[str, Sequence[int]] | None,
    constants: Mapping[str, object] | None,
    state: Mapping[str, str] | None,
    to_run: bool = True,
) -> Net:
    source = bound(frontends.load(model, example_inputs), constants, state)
    net = read(source, whole_numbers(shapes or {}), to_run)
    if not net.layers():
        raise ModelError(f"{source.name} has no convolution or dense layer with float or quantised weights to work on")
    return net


def _suited(data: Dataset, net: Net, metric: Metric) -> Dataset:
    """Classes become integers, also from one-hot rows. A metric of signals has no use for them."""
    shape = net.shape(next(iter(net.outputs.values())))
    if not data.labels or math.prod(shape) == 1:
        return data
    numbers = all(x.size == 1 and x % 1 == 0 for x in data.labels)
    if numbers and metric in ("psnr", "sisdr"):
        warn(f"the labels are classes, so {metric} compares with the original's outputs")
        return replace(data, labels=None)
    if metric not in (None, "top1"):
        return data
    if all(x.shape[-1:] == shape[-1:] > (1,) and np.all(x == (x > 0)) and np.all(x.sum(-1) == 1) for x in data.labels):
        return replace(data, labels=[np.asarray(x.argmax(-1)) for x in data.labels])
    return replace(data, labels=[x.astype(np.int64) for x in data.labels]) if numbers else data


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
        check_samples(data := _suited(data, net, metric))
        if not isinstance(augment, bool) and not callable(augment):
            raise InputError(f"augment is True, False, or a function of samples and a NumPy generator; not {augment!r}")
        if steps and len(data.samples) < _LEAST_TO_TRAIN:
            raise InputError(f"fine-tuning keeps samples aside to judge by: give at least {_LEAST_TO_TRAIN} sequences")
        size = len(data.samples)
        known, judged = data.split(max(round(size * _TRAINING_SHARE), size - _MOST_JUDGED)) if steps else (data, data)
        task = Task(net, metric, judged, without_outliers(known, warn), steps, augment)
        check_labels(net, task.judge, warn)
        if steps:
            task.lesson  # noqa: B018 - PyTorch may be missing
        return task

    @cached_property
    def judge(self) -> Judge:
        outputs = outputs_of(self.net, self.data)
        if not all(np.isfinite(rows).all() for rows in outputs):
            raise InputError(f"the model gives NaN or infinity on these samples, {span(self.data)}: check their range")
        return Judge(self.metric, self.data, outputs)

    @cached_property
    def lesson(self) -> Lesson:
        return Lesson.of(self.net, self.known, self.augment, self.judge.classifies)

    def limit(self, max_loss: object, min_quality: object, most: float | None = None, of_cost: str = "") -> Limit:
        limit, judge = Limit.of(self.judge, max_loss, min_quality, most, of_cost), self.judge
        if limit.floor is None:
            return limit
        if guesses(judge):
            raise InputError(
                f"top1 is {judge.original:.1f}%, near chance, so any model would have {limit.text}: correct the "
                "labels, or use the metric 'agreement' for a classifier or 'psnr' for a signal"
            )
        if judge.classifies:
            needed = min(max(math.ceil(50 / max(judge.original - limit.floor, 1e-9) - 1e-6), 20), 200)
            if judge.decisions < needed:
                given = len(self.data.samples) + len(self.known.samples) * bool(self.steps)
                needed = math.ceil(needed * given / judge.decisions)
                raise InputError(f"{given} samples are too few to judge {limit.text}: give at least {needed}")
        if len(self.data.samples) < _FEW:
            warn(f"the limit is judged on {self.data.counted}, and others may fare far worse: give {_FEW} or more")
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
