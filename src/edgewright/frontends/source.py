"""What every front end gives the compiler."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from edgewright.ir.elements import Array

Shapes = Mapping[str, tuple[int, ...]]
Declared = dict[str, Sequence[int | None] | None]  # inputs' shapes; None is a free dimension, or an unknown rank
MAX_NODES = 100_000


class Offered:
    """An operator's function that came with rules, so that the model need not use it."""

    def __init__(self, function: Callable[..., object]) -> None:
        functools.update_wrapper(self, function)
        self._function = function

    def __call__(self, *views: object, **options: object) -> object:
        return self._function(*views, **options)


@dataclass(frozen=True)
class Given:
    """What the user adds to a model: the values of fixed inputs, and the functions that define custom operators."""

    constants: Mapping[str, Array] = field(default_factory=dict)
    operators: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    used: set[str] = field(default_factory=set, compare=False)  # the keys of `operators` that a node has matched

    def key_for(self, *spellings: str) -> str | None:
        """The first of an operator's names that the user has defined."""
        found = [name for name in spellings if name in self.operators][:1]
        self.used.update(found)
        return next(iter(found), None)


NOTHING = Given()


@dataclass(frozen=True)
class Source(ABC):
    """A model that has been read but not yet imported, which a cached build never needs."""

    name: str  # how messages name it: the path as the user gave it
    digest: str  # covers everything that the import depends on, external weights included
    weight_files: tuple[Path, ...] = field(default=(), kw_only=True, compare=False)  # read besides the model's own

    @abstractmethod
    def inputs(self) -> Declared:
        """What `shapes` and constants may name, in order. This imports nothing."""

    @abstractmethod
    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        """The model in the `nn` dialect. `shapes` binds inputs' free dimensions."""


class Holder(ABC):
    """A result that `compile` takes."""

    @property
    @abstractmethod
    def _source(self) -> Source: ...
