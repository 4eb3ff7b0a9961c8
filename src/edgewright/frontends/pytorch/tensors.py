"""Between torch's tensors and NumPy's arrays."""

import numpy as np
import torch

from edgewright.errors import Unsupported
from edgewright.frontends.pytorch.graphs import Named, numpy_type
from edgewright.ir.elements import Array


def name_of(constant: torch.dtype | torch.layout | torch.memory_format) -> str:
    return str(constant).removeprefix("torch.")


def constant_for(named: Named) -> object:
    found = torch.device("cpu") if named.name == "cpu" else getattr(torch, named.name, None)
    if not isinstance(found, torch.dtype | torch.layout | torch.memory_format | torch.device):
        raise Unsupported(f"this version of torch does not know {named.name}")
    return found


def array_of(tensor: object) -> Array:
    """It shares the tensor's memory, and cannot be written to."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise Unsupported(f"it is a {type(tensor).__name__}, and must be a plain tensor")
    assert isinstance(tensor, torch.Tensor)
    if tensor.is_meta or tensor.layout != torch.strided:
        raise Unsupported("it has no values: load them first" if tensor.is_meta else "it is sparse: call .to_dense()")
    dtype, plain = numpy_type(name_of(tensor.dtype)), tensor.detach().cpu().resolve_conj().resolve_neg()
    values: Array = (plain.view(torch.int16) if tensor.dtype == torch.bfloat16 else plain).numpy().view(dtype)
    values.flags.writeable = False
    return values


def tensor_of(values: Array) -> torch.Tensor:
    """A copy."""
    if values.dtype.name == "bfloat16":
        return torch.from_numpy(np.array(values).view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.array(values))
