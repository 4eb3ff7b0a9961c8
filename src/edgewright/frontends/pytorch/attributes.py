"""Finding what `forward` changes in a module behind export's back, and undoing it."""

import contextlib
import sys
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

_TORCH_OWN = {*vars(torch.nn.Module()), "_flat_weights", "_flat_weight_refs", "_flat_weights_names"} - {"training"}
_PLAIN = int | float | complex | str | bytes | np.generic | torch.dtype | torch.device


def _contents(holder: Any) -> Any:
    """A shallow copy of what can change in it. None for what is not looked into."""
    if isinstance(holder, np.ndarray):
        return holder.copy()
    if isinstance(holder, dict):
        return dict(holder)
    if isinstance(holder, list | tuple | deque | set):
        return list(holder)
    if isinstance(holder, torch.fx.GraphModule):  # it may write its own code at the first call
        return None
    if isinstance(holder, torch.nn.Module):
        return {key: value for key, value in vars(holder).items() if key not in _TORCH_OWN}
    package = type(holder).__module__.partition(".")[0]
    users = (
        package not in sys.stdlib_module_names and package != "torch" and not isinstance(holder, torch.Tensor | type)
    )
    return (
        dict(vars(holder)) if (users or isinstance(holder, SimpleNamespace)) and hasattr(holder, "__dict__") else None
    )


def _same(old: Any, new: Any) -> bool:
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, np.ndarray):
        return bool(old.shape == new.shape and old.tobytes() == new.tobytes())
    if isinstance(old, dict):
        return old.keys() == new.keys() and all(_same(old[key], new[key]) for key in old)
    if isinstance(old, list | tuple):
        return len(old) == len(new) and all(map(_same, old, new))
    return isinstance(old, _PLAIN) and bool(old == new)


def _part(path: str, holder: object, key: object) -> str:
    return f"{path}[{key!r}]" if isinstance(holder, dict | list | tuple | deque | set) else f"{path}.{key}"


def _memory(tensor: torch.Tensor) -> object:
    return tensor.untyped_storage() if tensor.layout == torch.strided else None


class _Snapshot:
    def __init__(self, root: torch.nn.Module) -> None:
        self._holders: dict[int, tuple[str, Any, Any]] = {}
        tensors = [(f"self.{name}", x) for name, x in (*root.named_buffers(), *root.named_parameters())]
        pending: deque[tuple[str, Any]] = deque((f"self.{name}".rstrip("."), x) for name, x in root.named_modules())
        while pending:
            path, holder = pending.popleft()
            if isinstance(holder, torch.Tensor):
                tensors.append((path, holder))
            elif id(holder) not in self._holders and (contents := _contents(holder)) is not None:
                self._holders[id(holder)] = path, holder, contents
                if not isinstance(contents, np.ndarray):
                    parts = contents.items() if isinstance(contents, dict) else enumerate(contents)
                    pending += ((_part(path, holder, key), x) for key, x in parts if not isinstance(x, _PLAIN))
        self._tensors = [(path, x, _memory(x)) for path, x in tensors if not torch.nn.parameter.is_lazy(x)]

    def changes(self) -> Iterator[str]:
        for path, holder, old in self._holders.values():
            new = _contents(holder)
            if isinstance(old, dict):
                keys = (key for key in old | new if key not in old or key not in new or not _same(old[key], new[key]))
                yield from (_part(path, holder, key) for key in keys)
            elif not _same(old, new):
                yield path
        yield from (f"{path}.data" for path, tensor, memory in self._tensors if _memory(tensor) is not memory)

    def restore(self) -> None:
        for _, holder, old in self._holders.values():
            new = _contents(holder)
            if isinstance(old, dict):
                entries = holder if isinstance(holder, dict) else vars(holder)
                for key in new.keys() - old.keys():
                    del entries[key]
                for key in (key for key in old if key not in new or new[key] is not old[key]):
                    entries[key] = old[key]
            elif _same(old, new):
                continue
            elif isinstance(holder, np.ndarray):
                holder[...] = old
            else:
                holder.clear()
                (holder.update if isinstance(holder, set) else holder.extend)(old)


@contextlib.contextmanager
def watching(module: torch.nn.Module) -> Iterator[list[str]]:
    """Gives the paths of what a call changes. Export undoes some of that itself, so hooks look from inside it."""
    original, at_entry, changed = _Snapshot(module), list[_Snapshot](), list[str]()
    try:
        with (
            module.register_forward_pre_hook(lambda *_: at_entry.append(_Snapshot(module))),
            module.register_forward_hook(lambda *_: changed.extend(at_entry.pop().changes())),
        ):
            yield changed
    finally:
        original.restore()
