"""Watermarks: what they cost, what they outlast, and whether other keys find them."""

import copy
from collections.abc import Iterator
from pathlib import Path

import fashion
import numpy as np
import torch
from held_out import Classifier, outputs
from onnx import ModelProto, numpy_helper
from tables import Table
from torch import nn

import edgewright as ew
from edgewright.accuracy.marking import in_weights
from edgewright.accuracy.marking.detect import FALSE_ALARM, Finding, in_answers
from edgewright.accuracy.marking.keys import Key
from edgewright.accuracy.marking.mark import mark
from edgewright.accuracy.task import Task, net_of

KEY, WRONG = Key(b"the owner's own key"), [Key(f"another key, {number}".encode()) for number in range(1000)]
_MARKING, _QUERIES, _EPOCHS, _BATCH = 5000, 5000, 12, 128
STUDENTS = {
    "a perceptron": lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)),
    "a smaller CNN": lambda: nn.Sequential(
        nn.Conv2d(1, 12, 5, 2), nn.ReLU(), nn.Conv2d(12, 24, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(600, 96),
        nn.ReLU(), nn.Linear(96, 10),
    ),
}  # fmt: skip


def _net(model: object):
    return net_of(model, None, None, None, None, to_run=False)


def pruned(model: ModelProto, share: float) -> ModelProto:
    """The smallest weights of each layer become zero."""
    model = copy.deepcopy(model)
    for tensor in (own for own in model.graph.initializer if len(own.dims) > 1):
        values = numpy_helper.to_array(tensor)
        kept = np.abs(values) > np.quantile(np.abs(values), share)
        tensor.CopyFrom(numpy_helper.from_array(values * kept, tensor.name))
    return model


def distilled(make, x: np.ndarray, logits: np.ndarray, temperature: float) -> nn.Module:
    """At a temperature of 0 it gets only the classes."""
    torch.manual_seed(0)
    student, images, logits = make(), torch.tensor(x), torch.tensor(logits)
    truths = (logits / temperature).softmax(1) if temperature else logits.argmax(1)
    batches = torch.cat([torch.randperm(len(x)) for _ in range(_EPOCHS)]).split(_BATCH)
    optimiser = torch.optim.AdamW(student.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(student(images[batch]) / (temperature or 1), truths[batch]).backward()
        optimiser.step()
        schedule.step()
    return student


def _told(measured) -> tuple[str, int]:
    """The owner's score, and how many wrong keys find a mark."""
    finding = Finding.of(KEY, {"": measured}, FALSE_ALARM)
    wrong = sum(Finding.of(key, {"": measured}, FALSE_ALARM).found for key in WRONG)
    return f"{'**' * finding.found}{finding.scores['']:.1f}{'**' * finding.found}", wrong


def watermarks(folder: Path) -> Iterator[Table]:
    models = {name: Classifier.published(folder, name) for name in ("kws", "ic", "mnist_lstm")}
    models["fashion"], cells, wrong = fashion.trained(16), {}, 0
    for classifier in models.values():
        (x, y), original = (own[:_MARKING] for own in classifier.given), _net(classifier.model)
        marked = mark(Task.of(original, x, y, None, None), KEY, None, None).model
        queries = Task.of(original, classifier.unseen[0][:_QUERIES], None, None, None).data
        cells.setdefault("Points lost, on unseen samples", []).append(classifier.loss(marked)[1])
        versions = {"as marked": marked, "in int8": ew.quantize(marked, x).model, "30% pruned": pruned(marked, 0.3)}
        for version, model in {**versions, "never marked": classifier.model}.items():
            answers = outputs(ew.compile(model), queries.inputs[0]).reshape(queries.calls, -1)
            tests = {"file": in_weights.measured(_net(model)), "queries": in_answers(original, queries, answers, KEY)}
            for test, measured in tests.items():
                cell, alarms = _told(measured)
                cells.setdefault(f"By its {test}, {version}", []).append(cell)
                wrong += alarms
    table = Table("Scores; **found**", list(models), mean=False)
    for title in sorted(cells, key=lambda own: own.partition(",")[0], reverse=True):
        table.row(title, cells[title])
    yield table

    table = Table("Students of `fashion`", ["accuracy", "score", "of an unmarked teacher's student"], mean=False)
    x, (unseen, truths) = classifier.given[0], classifier.unseen
    taught = [outputs(ew.compile(teacher), x).reshape(len(x), -1) for teacher in (marked, classifier.model)]
    for name, make in STUDENTS.items():
        for lesson, temperature in {
            "probabilities at a temperature of 4": 4,
            "probabilities": 1,
            "classes alone": 0,
        }.items():
            found = [distilled(make, x, own, temperature)(torch.tensor(unseen)).detach().numpy() for own in taught]
            told = [_told(in_answers(original, queries, own[:_QUERIES], KEY)) for own in found]
            wrong += sum(alarms for _, alarms in told)
            table.row(
                f"{name}, from {lesson}", [f"{np.mean(found[0].argmax(1) == truths):.1%}", told[0][0], told[1][0]]
            )
    table.row(f"Marks found under {len(WRONG):,} wrong keys, in all these tests", ["", str(wrong), ""])
    yield table
