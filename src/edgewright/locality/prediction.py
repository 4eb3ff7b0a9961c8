"""The misses of a whole allocated module."""

from xdsl.dialects.builtin import ModuleOp

from edgewright.describe.core import Cache
from edgewright.ir.layers import LayerOp, layers
from edgewright.ir.loops import buffers
from edgewright.locality.addresses import Addresses
from edgewright.locality.misses import misses
from edgewright.locality.nests import Buffer, Nest
from edgewright.locality.reading import nest_of

_WAYS_APART = 1 << 28  # constants lie beyond any RAM, and in the same sets as they would from address 0
_ALIGNMENT = 4


def predict(module: ModuleOp, cache: Cache, constants_at: int | None = None) -> list[dict[str, int]]:
    """For one pass of each layer, its misses by tensor. The cache starts empty, and keeps its lines between layers.

    Until the linker has given the first constant's address, `constants_at`, the figures are means over all of them.
    """
    way = cache.size // cache.ways
    addresses = Addresses(module, way * _WAYS_APART + (constants_at or 0) % way, _ALIGNMENT)
    floats = _ALIGNMENT if constants_at is None else 0

    def nest(number: int, layer: LayerOp) -> Nest:
        placed = addresses.of(layer, buffers(layer.body)).items()
        own = {t: Buffer(t.name, at, t.nbytes, floats * (t.data is not None), number) for t, at in placed}
        return nest_of(layer.body, own.__getitem__)

    nests = [nest(number, layer) for number, layer in enumerate(layers(module))]
    totals: list[dict[str, float]] = [{} for _ in nests]
    for buffer, count in misses(tuple(node for nest in nests for node in nest), cache).items():
        totals[buffer.layer][buffer.name] = totals[buffer.layer].get(buffer.name, 0) + count
    return [{name: round(count) for name, count in sorted(layer.items())} for layer in totals]
