"""`verify` of a model on a chip."""

from collections.abc import Callable

from edgewright.compiler import Job
from edgewright.ir.forms import form_of
from edgewright.ir.parsing import context
from edgewright.proofs.grading import Grader
from edgewright.proofs.graphs import are_equal
from edgewright.proofs.results import Finding, Verification
from edgewright.proofs.subject import Subject
from edgewright.rewrites.define import Define
from edgewright.rewrites.graph import Rewrite
from edgewright.symbolic.engine import Beyond, Stopped

_GRAPH = "The graph's later stages"


def _graph(job: Job, subject: Subject, seconds: float) -> Finding:
    """The layers' kernels against the operators as `rewrite` leaves them."""
    source = job.source.graph(job.shapes)
    try:
        if form_of(source) != "operators":
            raise Beyond("IR that was saved after them")
        for stage in Rewrite(), Define():
            stage.apply(context(), source)
        if are_equal(source, subject.reference, seconds) == "holds":
            return Finding(_GRAPH, "proved", "Rules, thinning, fusion and ordering leave every output as it was.")
        return Finding(_GRAPH, "unknown", "They changed the model in a way that the proof could not follow.")
    except (Beyond, Stopped) as beyond:
        what = beyond if isinstance(beyond, Beyond) else "addresses that data decides, or terms so large"
        return Finding(_GRAPH, "trusted", f"No proof of rules, thinning and fusion covers {what}.")


def _trusted(subject: Subject) -> list[str]:
    parts = [
        "the importer, the `rewrite` stage and the operators' definitions; `check` compares those with outside runtimes",
        "the C printer and the C compiler, but for what they send to units",
        "that the chip does what its description says",
        "the symbolic engine and Z3",
    ]
    return parts + ["the simulator's decoding of commands, and its account of waits"] * bool(subject.chip.units)


def verified(job: Job, seconds: float, progress: Callable[[str], object] = lambda _: None) -> Verification:
    subject = Subject.of(job, progress)
    layers = Grader(subject, seconds).findings(progress)
    progress("proving the graph")
    return Verification(job.chip.name, layers, [_graph(job, subject, seconds)], _trusted(subject))
