"""Memory, as far as it is known at one point of the program."""

from collections.abc import Iterable, Sequence

from edgewright.firmware.trimming.values import (
    UNKNOWN,
    Cell,
    Content,
    Part,
    Pointer,
    Thing,
    Unknown,
    Value,
    things_of,
)

PAGE, MOST_KNOWN = 128, 1 << 16  # bytes of one writable thing
_BLANK: tuple[Cell, ...] = (None,) * PAGE
ARGUMENTS = "@ew_arguments"
State = dict[Thing, Content]  # of the things that have been written


def paged(cells: Sequence[Cell]) -> Content:
    return tuple((*cells[at : at + PAGE], *_BLANK)[:PAGE] for at in range(0, len(cells), PAGE))


def cells_of(value: Value, size: int) -> Sequence[Cell]:
    if isinstance(value, int):
        return value.to_bytes(size, "little")
    if isinstance(value, Pointer):
        return [Part(value, number, size) for number in range(size)]
    return [Unknown(unlike=value.unlike)] if size == 1 and value.unlike is not None else [None] * size


def common(a: Content, b: Content) -> Content:
    """It is `a` itself, if that says no more than `b`."""
    if a is b or not a or a == b:
        return a
    found = tuple(x if x is y or x == y else tuple(p if p == q else None for p, q in zip(x, y)) for x, y in zip(a, b))
    return a if found == a else found


def merge(state: State, other: State) -> bool:
    """Leave in `state` what holds in both, and say whether that is less."""
    changed = False
    for thing in other.keys() - state.keys():
        state[thing] = thing.first
    for thing, old in state.items():
        if old and old is not (given := other.get(thing, thing.first)) and (new := common(old, given)) is not old:
            state[thing], changed = new, True
    return changed


class Memory:
    """`state` is that of the path which is being followed. What has escaped is shared by all paths.

    While `detached`, the code may run at any time, as a signal handler does: it knows no variable's value, and
    whatever it writes escapes.
    """

    def __init__(self) -> None:
        self.state: State = {}
        self.detached = False
        self.touched: set[Thing] = set()
        self.written: set[Thing] = set()
        self.epoch = 0  # grows with any thing's version
        self.newly_escaped: list[Thing] = []
        self.parsed = 0  # reads of fixed input

    def escape(self, things: Iterable[Thing]) -> None:
        for thing in things:
            if not thing.escaped:
                thing.escaped = True
                self._changed(thing)
                self.newly_escaped.append(thing)
                self.leak(thing)

    def leak(self, thing: Thing) -> None:
        if not thing.leaks:
            thing.leaks = True
            self._changed(thing)
            self.escape(thing.held)

    def hold(self, thing: Thing, things: frozenset[Thing]) -> None:
        if thing.leaks:
            self.escape(things)
        if not things <= thing.held:
            thing.held |= things
            self._changed(thing)

    def _changed(self, thing: Thing) -> None:
        thing.version, self.epoch = thing.version + 1, self.epoch + 1

    def content(self, thing: Thing) -> Content:
        if thing.constant:
            return thing.first
        self.touched.add(thing)
        if self.detached:
            self.leak(thing)
        return () if thing.escaped or self.detached else self.state.get(thing, thing.first)

    def held(self, pointer: Value) -> frozenset[Thing]:
        """All to which a pointer that is read there may point."""
        found = UNKNOWN.things
        for thing in things_of(pointer):
            self.content(thing)
            found = found | thing.held if found else thing.held
        return found

    def cells(self, pointer: Value, size: int) -> Sequence[Cell]:
        if not isinstance(pointer, Pointer) or pointer.spread or pointer.offset < 0:
            return [None] * size
        first, within = divmod(pointer.offset, PAGE)
        pages = self.content(pointer.thing)[first : (pointer.offset + size - 1) // PAGE + 1]
        found = (pages[0] if len(pages) == 1 else [cell for page in pages for cell in page])[within : within + size]
        return found if len(found) == size else [*found, *[None] * (size - len(found))]

    def text(self, pointer: Value) -> tuple[bytes, Cell]:
        """The known bytes up to a zero, and the cell that ends them."""
        found = bytearray()
        while isinstance(pointer, Pointer):
            for cell in self.cells(pointer.moved(len(found)), PAGE):
                if not isinstance(cell, int) or not cell:
                    return bytes(found), cell
                found.append(cell)
        return b"", None

    def load(self, pointer: Value, size: int) -> Value:
        first, *others = cells = self.cells(pointer, size)
        if isinstance(first, int) and all(isinstance(cell, int) for cell in others):
            found: Value = int.from_bytes(bytes(cells), "little")  # type: ignore[arg-type]
        elif isinstance(first, Part) and list(cells) == cells_of(first.pointer, size):
            found = first.pointer
        else:
            return first if isinstance(first, Unknown) and size == 1 else Unknown(self.held(pointer))
        self.parsed += (
            isinstance(pointer, Pointer) and pointer.thing.is_text and (size == 1 or pointer.thing.name == ARGUMENTS)
        )
        return found

    def store(self, pointer: Value, value: Value, size: int) -> None:
        self.write(pointer, cells_of(value, size), things_of(value))

    def write(self, pointer: Value, cells: Sequence[Cell], things: frozenset[Thing] = UNKNOWN.things) -> None:
        """`things` are all to which the cells may point."""
        if not isinstance(pointer, Pointer) or pointer.spread or pointer.offset < 0:
            self.forget(pointer, len(cells), things)
        elif self._may_write(pointer.thing, things):
            self._put(pointer.thing, pointer.offset, cells[: max(MOST_KNOWN - pointer.offset, 0)])

    def forget(self, pointer: Value, size: int | None, things: frozenset[Thing] = UNKNOWN.things) -> None:
        """Those bytes, or without a `size` all from there on."""
        if not isinstance(pointer, Pointer):
            self.escape(things)
        for thing in things_of(pointer):
            if not self._may_write(thing, things):
                continue
            known = PAGE * len(self.state.get(thing, thing.first))
            start = max(pointer.offset, 0) if isinstance(pointer, Pointer) else 0
            end = (
                min(pointer.offset + pointer.spread + size, known)
                if isinstance(pointer, Pointer) and size is not None
                else known
            )
            if (start, end) == (0, known):
                self.state[thing] = ()
            elif start < end:
                self._put(thing, start, [None] * (end - start))

    def _may_write(self, thing: Thing, things: frozenset[Thing]) -> bool:
        if thing.constant:
            return False
        if self.detached:
            self.escape([thing])
        self.touched.add(thing)
        self.written.add(thing)
        if things:
            self.hold(thing, things)
        return not thing.escaped

    def _put(self, thing: Thing, offset: int, cells: Sequence[Cell]) -> None:
        if not cells:
            return
        old, (first, within) = self.state.get(thing, thing.first), divmod(offset, PAGE)
        end = (offset + len(cells) - 1) // PAGE + 1
        old += (_BLANK,) * (end - len(old))
        flat = [cell for page in old[first:end] for cell in page]
        flat[within : within + len(cells)] = cells
        new = (*old[:first], *paged(flat), *old[end:])
        self.state[thing] = old if new == old else new
