"""StableHLO, from JAX and TensorFlow. `operators.CONVERTERS` lists what is supported."""

from edgewright.frontends.stablehlo.reading import StablehloSource, from_bytes, from_object, is_wrapped

__all__ = ["StablehloSource", "from_bytes", "from_object", "is_wrapped"]
