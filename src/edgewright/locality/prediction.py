"""The misses of a whole allocated module."""

from xdsl.dialects.builtin import ModuleOp

from edgewright.describe.core import Cache, Vectors
from edgewright.ir.layers import LayerOp, layers
from edgewright.locality.addresses import Addresses
from edgewright.locality.misses import misses
from edgewright.locality.nests import Buffer, Nest
from edgewright.locality.reading import nest_of, tensors_in
from edgewright.locality.stack import Stack

_FAR = 1 << 34  # beyond any arena. RAM is taken to end, and flash to start, at the first set
_CALLERS_FRAMES, _MOST_FRAME = 64, 1 << 20  # bytes of stack: of `main` and the run function, and of a layer


def predict(
    module: ModuleOp, cache: Cache, vectors: Vectors | None = None, constants_at: int | None = None
) -> list[dict[str, int]]:
    """For one pass of each layer, its misses by tensor. The cache starts empty, and keeps its lines between layers.

    The core's `vectors` tell how constants are aligned, and when registers spill to the tensor "stack".
    Until the linker has given the first constant's address, `constants_at`, the figures are means over all of them.
    """
    way, alignment = cache.size // cache.ways, vectors.bits // 8 if vectors else 4
    far = -(-_FAR // way) * way
    addresses = Addresses(module, 2 * far + (constants_at or 0) % way, alignment)
    floats = alignment if constants_at is None else 0

    def nest(number: int, layer: LayerOp) -> Nest:
        placed = addresses.of(layer, tensors_in(layer.body)).items()
        own = {t: Buffer(t.name, at, t.nbytes, floats * (t.data is not None), number) for t, at in placed}
        frame = Buffer("stack", far - _CALLERS_FRAMES - _MOST_FRAME, _MOST_FRAME, 0, number)
        return nest_of(layer.body, own.__getitem__, Stack(frame, alignment * vectors.registers if vectors else None))

    nests = [nest(number, layer) for number, layer in enumerate(layers(module))]
    totals: list[dict[str, float]] = [{} for _ in nests]
    for buffer, count in misses(tuple(node for nest in nests for node in nest), cache).items():
        totals[buffer.layer][buffer.name] = totals[buffer.layer].get(buffer.name, 0) + count
    return [{name: round(count) for name, count in sorted(layer.items())} for layer in totals]
