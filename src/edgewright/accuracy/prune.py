"""`edgewright.prune`."""

from collections.abc import Mapping, Sequence

from edgewright.accuracy.judging.limits import number
from edgewright.accuracy.judging.metrics import Metric
from edgewright.accuracy.knobs.named import PRUNING, chosen, structure_moves
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.phases.descent import descend
from edgewright.accuracy.phases.exploring import Explorer
from edgewright.accuracy.phases.study import Study
from edgewright.accuracy.results import Compressed
from edgewright.accuracy.task import Task, net_of, note_fixed_widths, searching
from edgewright.accuracy.training.lessons import Augment
from edgewright.accuracy.widths import costs
from edgewright.accuracy.widths.observing import with_moments
from edgewright.accuracy.widths.placing import EXACT
from edgewright.accuracy.widths.quantising import Quantiser
from edgewright.errors import InputError

_SEARCH_TRIALS = 3000


def prune(
    model: object,
    samples: object,
    *,
    labels: object = None,
    metric: Metric = None,
    max_loss: float | None = None,
    min_quality: float | None = None,
    keep: float | None = None,
    by: str | Sequence[str] = "channels",
    finetune: int = 0,
    augment: Augment = True,
    pixels: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, object] | None = None,
    example_inputs: object = None,
    state: Mapping[str, str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Compressed:
    """Prune a model as far as `max_loss` or `min_quality` allows, or to `keep` a share of its MACs. It stays in floats.

    `by` is any of `channels`, `rank`, and for single weights `magnitude` or `activation`. With `finetune`, it is pruned
    in rounds, each followed by that many steps of training with PyTorch. Every tool takes the result.
    """
    knobs, share = chosen("by", by, PRUNING), number("keep", keep, 0.001, 1)
    if share is None and max_loss is None and min_quality is None:
        raise InputError("pruning needs a limit: give max_loss, min_quality, or the share of MACs to keep")
    task = Task.of(
        net_of(model, example_inputs, shapes, constants, state), samples, labels, pixels, metric, finetune, augment
    )
    if "channels" in knobs:
        note_fixed_widths(task.net)
    whole = sum(costs.macs(task.net).values())
    limit = task.limit(max_loss, min_quality, share and share * whole, f"at most {share or 0:.1%} of the MACs")

    def studied(net: Net) -> Study:
        net = with_moments(net, task.known)
        return Study(
            net, task.data, Quantiser(task.known, "minmax", {}), EXACT.default, costs.macs, structure_moves(net, knobs)
        )

    with searching(("prune", task.key), workers, scheduler) as trials:
        explorer = Explorer(study := studied(task.net), task.judge, trials)
        found = explorer.frontier(limit, _SEARCH_TRIALS, explorer.cheaper())
        options = [(study, one.recipe, study.titles(one.recipe), one.cost, one.quality) for one in found]
        for shrunk in descend(studied, task, limit, trials) if task.steps else ():
            options.append((shrunk.study, (), (*shrunk.knobs, "fine-tuned"), shrunk.cost, shrunk.quality))
    study, recipe, titles, cost, quality = options[limit.best([option[3:] for option in options])]
    net = study.built(recipe)
    before, after = (sum(costs.weight_bytes(own).values()) for own in (task.net, net))
    sizes = {"macs": (whole, cost), "weight_bytes": (before, after)}
    return Compressed(net, titles, task.judge, quality, sizes, limit, limit.allows(cost, quality))
