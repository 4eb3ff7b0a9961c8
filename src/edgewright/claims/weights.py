"""A claim's constants as codes. A narrow format's errors are made to cancel on the calibration samples."""

from collections.abc import Mapping

import numpy as np

from edgewright.analysis.compensating import compensated, damped
from edgewright.claims.exponents import encoded
from edgewright.claims.sizing import Claim
from edgewright.describe.tracing import Layout
from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import axis
from edgewright.ir.tensors import Tensor

_MOST_BITS, _MOST_TERMS = 10, 2048
_DOUBT = 0.1  # of the mean square: there may be fewer samples than terms


def _compensated(weights: Array, inputs: Array, view: Layout) -> Array:
    assert view.coding is not None
    code, least = axis("code", len(view.coding.values) or 1 << view.coding.bits), -(1 << view.coding.bits - 1)
    values = np.unique(evaluate(view.coding.decode(code + least * (not view.coding.values), view.exponent), [code]))
    edges, moments = (values[1:] + values[:-1]) / 2, inputs.T.astype(float) @ inputs
    return compensated(weights, lambda x: values[np.searchsorted(edges, x)], weights == 0, damped(moments, _DOUBT))


def packed(claim: Claim, views: Mapping[str, Layout], seen: Mapping[str, Array]) -> list[Tensor]:
    """`seen` has the views' values on the user's samples, if there are any."""
    constants = {name: values.copy() for name, values in claim.constants.items()}
    for (name, cells), (source, places) in claim.products if seen else ():
        coding = views[name].coding
        if coding and coding.bits <= _MOST_BITS and cells.shape[1] <= _MOST_TERMS:
            inputs = seen[source].reshape(-1, claim.sized.size(source))[:, places].reshape(-1, cells.shape[1])
            constants[name][cells] = _compensated(constants[name][cells], np.nan_to_num(inputs), views[name])
    return [Tensor.holding(name, encoded(views[name], own, {}), views[name].element) for name, own in constants.items()]
