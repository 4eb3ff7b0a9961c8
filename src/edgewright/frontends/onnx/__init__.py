"""The ONNX front end. Reading a model does not import xDSL, which a cached build never needs."""

from edgewright.frontends.onnx.reading import OnnxSource, from_bytes, from_content, from_proto

__all__ = ["OnnxSource", "from_bytes", "from_content", "from_proto"]
