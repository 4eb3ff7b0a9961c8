"""MLIR's `linalg` dialect on tensors, as text."""

from edgewright.frontends.linalg.reading import LinalgSource, from_bytes, is_linalg

__all__ = ["LinalgSource", "from_bytes", "is_linalg"]
