"""Custom operators: those that the user defines, and a few that the runtimes ship."""

from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.frontends.custom import apply_custom
from edgewright.frontends.tflite import signal_features, signal_streams, tensors
from edgewright.frontends.tflite.detection import post_process
from edgewright.frontends.tflite.node import ANY, FLOAT, Converter, Node
from edgewright.frontends.tflite.options import custom_options
from edgewright.frontends.tflite.streaming import circular_buffer

CONVERTERS = {
    "CIRCULAR_BUFFER": Converter(circular_buffer, ("int8",)),
    "TFLite_Detection_PostProcess": Converter(post_process, (*FLOAT, "int8", "uint8"), 3),
    **signal_features.CONVERTERS,
    **signal_streams.CONVERTERS,
}


def _defined(node: Node) -> list[SSAValue]:
    """A result is as the file declares it. A free dimension follows the first input's."""
    inputs = [node.value(position) for position in range(len(node.stored.inputs)) if node.has(position)]
    like, results = node.shape(0) if node.has(0) else (), []
    for tensor in map(node.declared, range(len(node.stored.outputs))):
        tensors.require_plain(tensor)
        sizes = like if len(like) == len(tensor.shape) else tensor.shape
        results.append(tensors.operand_of(tensor, tuple(n or size for n, size in zip(tensor.signature, sizes))))
    return apply_custom(node.builder, node.stored.custom_name, inputs, results, custom_options(node.stored))


def converter_for(node: Node) -> Converter:
    name = node.stored.custom_name
    if name in node.builder.given.operators:
        return Converter(_defined, ANY, None, data=None)
    if name in CONVERTERS:
        return CONVERTERS[name]
    remedy = "define it as a kernel, and pass that in operators="
    if name.startswith("Flex"):
        remedy = "it is TensorFlow's own, so convert the model without SELECT_TF_OPS, and with a fixed batch size"
    raise Unsupported(f"the custom operator {name!r} is not supported: {remedy}")
