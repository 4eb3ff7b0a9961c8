"""Fuzz the readers of users' files with atheris: `python tests/fuzz/run.py [READER ...] [--seconds N]`.

A reader may succeed, or raise an EdgewrightError that names the file or a part of the model. Anything else is a
finding. The first input for each is saved, and `--replay FILE` gives its traceback.
"""

import argparse
import gc
import hashlib
import importlib
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import types
import warnings
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

# The modules whose coverage guides each reader's search. Instrumenting them all would take most of a short run.
GUIDES = {
    "tflite": ["frontends/tflite/"],
    "onnx": ["frontends/onnx/", "frontends/algebra/"],
    "saved": ["frontends/saved/", "ir/soundness", "ir/text", "ir/attributes"],
    "linalg": ["frontends/linalg/"],
    "stablehlo": ["frontends/stablehlo/"],
    "nir": ["frontends/neurons", "frontends/spiking"],
    "tuned": ["frontends/tuned"],
    "schedule": ["steering/transform_script", "steering/schedules", "steering/mlir_files"],
    "arrays": ["samples/"],
    "table": ["samples/"],
    "log": ["selftest/log", "checking/board_log"],
    "measurements": ["fitting/measurements", "samples/cells"],
}
MOST_BYTES = 1 << 16  # of an input
MOST_KEPT = 5000  # of the inputs that were read, to be changed further
MOST_SECONDS = 4  # of processor time for one input
MOST_MEMORY = 3 << 30  # besides what the libraries have reserved


class Hang(BaseException):
    """No `except Exception` may take it for a damaged file."""


def _hang(*_):
    raise Hang


def _limit():
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MOST_MEMORY,) * 2)
    signal.signal(signal.SIGPROF, _hang)


def _outcome(reader, path):
    """Whether the file was read or refused; or else the finding, and where it arose."""
    from edgewright.errors import EdgewrightError

    try:
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        try:
            reader.read(path)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except (Exception, Hang) as problem:
        if isinstance(problem, EdgewrightError) and (path.name in str(problem) or "'" in str(problem)):
            return "refused", None
        frames = [frame for frame in traceback.extract_tb(problem.__traceback__) if "/edgewright/" in frame.filename]
        place = "".join(f"{frame.filename.rpartition('/edgewright/')[2]}:{frame.lineno}" for frame in frames[-1:])
        return f"{type(problem).__name__} at {place}", str(problem)[:200]
    return "read", None


def _instrument(guides):
    """Function by function, as atheris's import hook takes only whole top-level packages."""
    import atheris

    files = [
        file for guide in guides for file in (ROOT / "src/edgewright").glob(f"{guide}{'**/' * (guide[-1] == '/')}*.py")
    ]
    names = [".".join(file.relative_to(ROOT / "src").with_suffix("").parts) for file in files]
    places = {importlib.import_module(name.removesuffix(".__init__")).__file__ for name in names}
    for function in gc.get_objects():
        if type(function) is types.FunctionType and function.__code__.co_filename in places:
            atheris.instrument_func(function)


def fuzz(name, options, folder):
    """libFuzzer never returns, so this ends the process."""
    import atheris
    from fuzz.readers import READERS

    reader, counts, corpus = READERS[name], Counter(), options.output / name / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    path = folder / f"input{reader.suffix}"
    if not any(corpus.iterdir()):
        for seed in reader.seeds():
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    path.write_bytes(min(corpus.iterdir()).read_bytes())
    _instrument(GUIDES[name])
    _limit()
    _outcome(reader, path)  # the imports count for no input
    start, sound = time.monotonic(), []

    def one(content):
        path.unlink()  # writing over a file would wait for the disk
        path.write_bytes(content)
        outcome, message = _outcome(reader, path)
        counts[outcome] += 1
        if outcome == "read" and len(sound) < MOST_KEPT:
            sound.append(content)
        if message is not None and counts[outcome] == 1:
            saved = corpus.with_name(hashlib.sha1(content).hexdigest()[:8] + reader.suffix)
            saved.write_bytes(content)
            print(f"{saved}: {outcome}: {message}", flush=True)
        if (spent := time.monotonic() - start) > options.seconds:
            total, read, refused = counts.total(), counts.pop("read", 0), counts.pop("refused", 0)
            summary = f"{total:,} inputs in {spent:.0f} s: {read:,} read, {refused:,} refused"
            print(f"{name}: {summary}, {len(counts)} findings", flush=True)
            for child in multiprocessing.active_children():
                child.kill()
            os._exit(bool(counts))

    def mutated(content, most, seed):
        rng = random.Random(seed)
        # Coverage fills the corpus with files that are refused early, whose mutants are refused again.
        content = rng.choice(sound) if sound and rng.random() < 0.8 else content
        return (reader.mutate(content, rng) or atheris.Mutate(content, most))[:most]

    flags = [f"-max_len={MOST_BYTES}", "-len_control=0", "-verbosity=0", "-rss_limit_mb=0", "-timeout=60"]
    arguments = [sys.argv[0], str(corpus), *flags, f"-artifact_prefix={corpus.parent}/"]
    atheris.Setup(arguments, one, custom_mutator=mutated)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", metavar="READER", help=f"{', '.join(GUIDES)}; by default, all")
    parser.add_argument("--seconds", type=float, default=30, help="for each reader")
    parser.add_argument("--output", type=Path, default=ROOT / "build/fuzz", help="for findings, and each corpus")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="give one reader this file")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)  # marks a reader's own process
    options = parser.parse_args()
    if set(options.readers) - GUIDES.keys() or (options.replay and len(options.readers) != 1):
        parser.error(f"the readers are {', '.join(GUIDES)}, and --replay takes one")
    warnings.simplefilter("ignore")
    if options.replay:
        from fuzz.readers import READERS

        _limit()
        signal.setitimer(signal.ITIMER_PROF, 3 * MOST_SECONDS)
        return READERS[options.readers[0]].read(options.replay)
    if options.scratch:
        return fuzz(options.readers[0], options, options.scratch)
    with tempfile.TemporaryDirectory() as scratch:
        shared = [f"--seconds={options.seconds}", f"--output={options.output}", f"--scratch={scratch}"]
        codes = [subprocess.call([sys.executable, __file__, name, *shared]) for name in options.readers or GUIDES]
    sys.exit(any(codes))


if __name__ == "__main__":
    main()
