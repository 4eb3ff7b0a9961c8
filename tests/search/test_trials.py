"""A search gives one result, wherever its trials run and whatever happens to them."""

import functools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edgewright as ew
from edgewright.accuracy.phases.study import Study
from edgewright.search.frontier import evolve, pareto
from edgewright.search.journal import version_of
from support.trained import dense, normal

MODEL, X = dense(normal(16, 24) * np.float32(0.8 ** np.arange(24)), normal(24, 4)), normal(30, 16)


def saved(folder, knob, **options):
    ew.tune(MODEL, X, min_quality=25, knobs=["channels", "rank", knob], trials=60, **options).save(folder / "x.tuned")
    return (folder / "x.tuned").read_bytes()


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(tmp_path):
    main, mark = os.getpid(), tmp_path / "killed"

    def knob(layer):
        if os.getpid() != main and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    assert saved(tmp_path, knob, workers=2) == saved(tmp_path, knob, workers=0)
    assert mark.exists()


def interrupted(monkeypatch, after, search):
    """Gives the list of the trials that are run, then and later."""
    calls, probed = [], Study.probed

    def counted(study, recipe):
        if len(calls) == after:
            calls.append(None)
            raise KeyboardInterrupt
        calls.extend([recipe] * bool(recipe))
        return probed(study, recipe)

    monkeypatch.setattr(Study, "probed", counted)
    with pytest.raises(KeyboardInterrupt):
        search()
    return calls


def test_an_interrupted_search_runs_no_trial_again(tmp_path, monkeypatch):
    search = functools.partial(saved, tmp_path, "half", workers=0)
    whole, calls = search(), interrupted(monkeypatch, 5, search)
    assert search() == whole
    assert len(calls) == len(set(calls)) > 8


def test_a_knob_that_was_edited_is_tried_again(tmp_path, monkeypatch):
    setting = {"kept": 0.9}

    def knob(layer):
        kept = np.abs(layer.weights) > np.quantile(np.abs(layer.weights), 1 - setting["kept"])
        return layer.replace(weights=layer.weights * kept)

    search = functools.partial(saved, tmp_path, knob, workers=0)
    calls = interrupted(monkeypatch, 5, search)
    setting["kept"] = 0.2
    search()
    assert calls.count(calls[0]) == 2


def test_a_function_s_version_follows_what_it_captures():
    def scaled(x, by):
        return x * by

    versions = [version_of(functools.partial(scaled, by=np.full(3, by))) for by in (1, 1, 2)]
    assert versions[0] == versions[1] != versions[2]


def test_a_cluster_of_the_user_s_own(tmp_path):
    distributed = pytest.importorskip("distributed")
    main = os.getpid()

    def knob(layer):
        (tmp_path / f"ran in {'main' if os.getpid() == main else 'worker'}").touch()

    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        with subprocess.Popen([*command, "--no-dashboard", "--host", "127.0.0.1"], stderr=subprocess.DEVNULL) as worker:
            try:
                found = saved(tmp_path, knob, scheduler=cluster.scheduler_address)
            finally:
                worker.kill()
    assert (tmp_path / "ran in worker").exists() and found == saved(tmp_path, knob, workers=0)


def test_an_address_that_is_none_is_reported(tmp_path):
    with pytest.raises(ew.EdgewrightError, match="no Dask scheduler answers at nonsense://"):
        saved(tmp_path, "half", scheduler="nonsense://")


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6))))
@settings(max_examples=100)
def test_the_frontier_is_what_nothing_beats(points):
    beaten = {a for a in points for b in points if a != b and b[0] <= a[0] and b[1] >= a[1]}
    assert pareto(points, lambda point: point) == sorted(set(points) - beaten)


def test_evolution_finds_the_whole_frontier_of_a_small_knapsack():
    gains, harms = np.random.default_rng(0).integers(1, 30, (2, 12))
    claims = [{option // 2} for option in range(12)]

    def figures(picks):
        return 400 - int(gains[list(picks)].sum()), -int(harms[list(picks)].sum())

    every = [tuple(2 * n + pick - 1 for n, pick in enumerate(picks) if pick) for picks in np.ndindex(*[3] * 6)]
    tried = evolve(claims, lambda x: figures(x)[0], lambda batch: [figures(x)[1] for x in batch], lambda *_: True, 300)
    assert set(tried) < set(every)
    assert pareto(tried.values(), tuple) == pareto(map(figures, every), tuple)
