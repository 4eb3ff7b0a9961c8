"""Spiking networks beside snnTorch and recorded spikes, and ReLU networks as rates."""

import itertools

import numpy as np
import pytest

import edgewright as ew
from support.compiled import cli, shared
from support.trained import digits, in_program, in_runtime, right

nir = pytest.importorskip("nir")
ON_UNIT = {"target": "spiking", "rounding": "hardware"}


def spikes(shape, share, steps=100, seed=0):
    return (np.random.default_rng(seed).random((steps, *shape)) < share).astype(np.float32)


def saved(folder, *nodes):
    nir.write(folder / "net.nir", nir.NIRGraph.from_list(*nodes))
    return folder / "net.nir"


def lif(size, tau=1e-3):
    return nir.LIF(*(np.full(size, value) for value in (tau, tau / 1e-4, 0.0, 1.0, 0.0)))


def in_snntorch(graph, inputs, dt):
    """Its neurons and PyTorch's layers, with the graph's parameters; each cycle is closed one step late."""
    torch, snn = pytest.importorskip("torch"), pytest.importorskip("snntorch")
    functional, kept, last, results = torch.nn.functional, {}, {}, []
    feeding = {name: [source for source, target in graph.edges if target == name] for name in graph.nodes}

    def tensor(values):
        return torch.tensor(np.asarray(values), dtype=torch.float32)

    def neurons(name, node, x):
        options = {"threshold": tensor(node.v_threshold), "reset_mechanism": "zero", "reset_delay": False}
        if isinstance(node, nir.CubaLIF):
            alpha, beta = tensor(1 - dt / node.tau_syn), tensor(1 - dt / node.tau_mem)
            cell = kept.get(name) or snn.Synaptic(alpha, beta, **options)
            x = x * (1 - alpha) * (1 - beta) * tensor(node.w_in * node.r)
        else:
            share = dt / getattr(node, "tau", 1.0)
            cell = kept.get(name) or snn.Leaky(tensor(1 - share * isinstance(node, nir.LIF)), **options)
            x = x * tensor(share * node.r)
        kept[name] = cell
        return cell(x)[0]

    def result(name, now, open_):
        node = graph.nodes[name]
        if name in open_:
            return last.get(name, torch.zeros(tuple(node.output_type["output"])))
        if name not in now:
            x = sum(result(source, now, {*open_, name}) for source in feeding[name])
            match type(node).__name__:
                case "Affine":
                    x = functional.linear(x, tensor(node.weight), tensor(node.bias))
                case "Conv2d":
                    x = functional.conv2d(
                        x, tensor(node.weight), tensor(node.bias), tuple(node.stride), tuple(node.padding)
                    )
                case "SumPool2d":
                    x = functional.avg_pool2d(x, tuple(node.kernel_size), tuple(node.stride), divisor_override=1)
                case "Flatten":
                    x = x.flatten()
                case "IF" | "LIF" | "CubaLIF":
                    x = neurons(name, node, x)
            now[name] = x
        return now[name]

    for x in inputs:
        results.append(result("output", now := {"input": tensor(x)}, set()).detach().numpy())
        last = now
    return np.stack(results)


@pytest.mark.parametrize("options", [{}, ON_UNIT], ids=["host", "spiking"])
def test_one_neuron_gives_its_recorded_spikes(options):
    recorded = np.load(shared("data/lif_single.npz"))
    calibration = {"calibration": recorded["x"][recorded["x"][:, 0] > 0]} if options else {}
    program = ew.compile(shared("models/lif_single.nir"), dt=1e-4, **options, **calibration)
    assert np.array_equal(in_program(program, recorded["x"]), recorded["y"]) and recorded["y"].sum() == 4
    assert program.profile().to_dict()["offloaded"] == bool(options)


@pytest.mark.parametrize(
    ("name", "dt", "share", "steps"),
    [("braille_rnn", 1e-4, 0.1, 256), pytest.param("nmnist_cnn", 1.0, 0.1, 60, marks=pytest.mark.slow)],
)
def test_published_networks_agree_with_snntorch(name, dt, share, steps):
    graph = nir.read(path := shared(f"models/{name}.nir"), type_check=False)
    inputs = spikes(graph.nodes["input"].input_type["input"], share, steps)
    wanted = in_snntorch(graph, inputs, dt)
    assert wanted.sum() > 10 and np.array_equal(in_program(ew.compile(path, dt=dt), inputs), wanted)
    program = ew.compile(path, dt=dt, calibration=inputs, **ON_UNIT)
    # In fixed point some spike comes a step late, and moves all that follow. So it is their counts that agree.
    found, wanted = in_program(program, inputs).sum(0), wanted.sum(0)
    assert np.abs(found - wanted).sum() < 0.1 * wanted.sum() and found.argmax() == wanted.argmax()
    assert program.profile().to_dict()["offloaded"] == 1


def test_quieter_input_costs_less(tmp_path):
    weights = np.random.default_rng(0).normal(size=(64, 200)) / 8
    path, loud = saved(tmp_path, nir.Affine(weights, np.zeros(64)), lif(64)), spikes([200], 0.5, 40)
    program = ew.compile(path, dt=1e-4, calibration=loud, **ON_UNIT)
    assert np.mean(in_program(program, loud) == in_snntorch(nir.read(path), loud, 1e-4)) > 0.995
    profiles = [program.profile(spikes([200], share, 1)[0]) for share in (0.02, 0.2, 0.8)]
    costs = [
        (layer.cycles, layer.energy_uj) for profile in profiles for layer in profile.layers if layer.unit == "neurons"
    ]
    assert len(costs) == 3 and all(2 * a[0] < b[0] and 2 * a[1] < b[1] for a, b in itertools.pairwise(costs))


def test_delays_shift_each_channel(tmp_path):
    inputs = spikes([3], 0.5, 12)
    found = in_program(ew.compile(saved(tmp_path, nir.Delay(np.array([0, 2e-3, 5e-3]))), dt=1e-3), inputs)
    for channel, steps in enumerate((0, 2, 5)):
        assert np.array_equal(found[:, channel], np.pad(inputs[:, channel], (steps, 0))[:12])


@pytest.mark.slow
def test_a_classifier_keeps_its_accuracy_as_rates():
    model, (x, y) = digits().model, digits().unseen
    x, y = x[:150], y[:150]
    with pytest.warns(match="rates of spikes over 64 steps"):
        program = ew.compile(model, calibration=digits().given[0], **ON_UNIT)
    assert right(in_program(program, x.reshape(-1, *program.inputs[0].shape)), y) >= right(in_runtime(model, x), y) - 2


def test_a_whole_number_is_a_time_step_too(tmp_path):
    graph = nir.NIRGraph.from_list(nir.LI(np.full(1, 4.0), np.ones(1), np.zeros(1)))
    graph.metadata["dt"] = 2
    nir.write(tmp_path / "net.nir", graph)
    assert ew.compile(tmp_path / "net.nir").run(np.ones(1, np.float32))[0] == 0.5


def test_bad_files_and_options_are_refused(tmp_path):
    path = saved(tmp_path, nir.Affine(np.ones((2, 3)), np.zeros(2)), lif(2))
    assert "give dt" in cli("run", path).stderr
    assert "dt is a positive number" in cli("run", path, "--dt", "0", expect=2).stderr
    assert "this model has none" in cli("run", path, "--steps", "8", expect=2).stderr
    assert "is none: leave it out" in cli("run", digits().model, "--dt", "1", expect=2).stderr
    path.write_bytes(path.read_bytes()[:2000])
    assert "cut short" in cli("run", path, expect=2).stderr
