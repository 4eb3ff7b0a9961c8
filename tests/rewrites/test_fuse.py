from edgewright.exporting.own_layers import own_layers
from edgewright.frontends import onnx
from edgewright.ir.layers import layers
from support.onnx_models import from_text


def test_a_layer_that_moves_data_is_known_by_what_is_fused_into_it():
    graph = "(float[4, 6] x) => (float[2, 6] y) { t = Slice(x, a, b) y = Erf(t) }"
    [layer] = layers(own_layers(onnx.from_proto(from_text(graph, a=[1], b=[3])), {}))
    assert layer.fact("operator", "") == "map"
