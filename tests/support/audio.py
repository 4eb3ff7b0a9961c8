"""Running audio stages in real values."""

import wave

import numpy as np

from edgewright.ir import nn
from edgewright.ir.graph import interface
from edgewright.ir.interpret import interpret
from support.compiled import shared


def noise(samples, peak=9000, seed=0):
    return np.random.default_rng(seed).integers(-peak, peak, samples).astype(np.int16)


def recording(name):
    with wave.open(str(shared(f"data/audio/{name}.wav"))) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)


def evaluated(stage, pcm):
    """The first output in real values, for each call that the samples fill, joined along the second axis."""
    module, state = stage.graph({}), {}
    taken, given = (nn.operand_of(side[0][1]) for side in interface(module))
    calls = np.reshape(pcm, (taken.shape[0], -1, taken.shape[1])).swapaxes(0, 1)
    stored = np.concatenate([interpret(module, call, state=state)[0] for call in calls], 1)
    return stored * (given.scale if given.quant else 1.0)


def streamed(program, pcm, delay=0):
    hop = program.inputs[0].shape[1]
    calls = np.pad(pcm, (0, delay + (-len(pcm) - delay) % hop)).reshape(-1, hop)
    return np.concatenate([program.run(call)[0][0] for call in calls])[delay:][: len(pcm)]


def si_sdr(found, clean):
    found, clean = found.astype(np.float64), clean.astype(np.float64)
    target = clean * (found @ clean) / (clean @ clean)
    return 10 * np.log10(np.sum(target**2) / np.sum((found - target) ** 2))
