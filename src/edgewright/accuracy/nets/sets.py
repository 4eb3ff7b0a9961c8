"""Disjoint sets."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)


class Sets(Generic[Item]):
    def __init__(self) -> None:
        self._parents: dict[Item, Item] = {}

    def __getitem__(self, item: Item) -> Item:
        """The one that stands for its set."""
        while (parent := self._parents.get(item, item)) != item:
            self._parents[item] = self._parents.get(parent, parent)
            item = parent
        return item

    def join(self, first: Item, second: Item) -> None:
        self._parents[self[second]] = self[first]
