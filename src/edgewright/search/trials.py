"""Running trials, each once: a search that is interrupted, and started again, takes up their results."""

import pickle
import queue
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from types import TracebackType
from typing import Any, Protocol, Self, TypeVar

from edgewright.errors import InputError, ToolchainError
from edgewright.extras import imported
from edgewright.search.cluster import Workers, connected, usable_cores
from edgewright.search.journal import Journal, digest

Item = TypeVar("Item")
Result = TypeVar("Result")
Kept = TypeVar("Kept")
_MAX_LOCAL_WORKERS = 8


class Keyed(Protocol):
    @property
    def key(self) -> str:
        """Covers all that a trial's result depends on, besides its own item."""


Context = TypeVar("Context", bound=Keyed)


class Trials:
    """A trial is a pure function of a context and an item, so no result depends on where or when it runs."""

    def __init__(
        self, identity: str, workers: int | None, scheduler: str | None, progress: Callable[[str], object],
        extra: str = "accuracy",
    ) -> None:  # fmt: skip
        """`extra` is the one to install, should Dask be missing."""
        self._extra = extra
        self._journal, self._scheduler, self.progress = Journal(identity), scheduler, progress
        cores = min(usable_cores(), _MAX_LOCAL_WORKERS)
        self._workers = cores * (cores > 1) if workers is None else workers
        self._stack, self._sent = ExitStack(), dict[tuple[type, str], Any]()

    def __enter__(self) -> Self:
        if count := len(self._journal):
            print(f"resuming, with {count:,} trials done", file=sys.stderr)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: BaseException | TracebackType | None) -> None:
        self._sent.clear()
        self._stack.close()
        if kind is None:
            self._journal.discard()

    @cached_property
    def _cluster(self) -> tuple[Any, Workers | None]:
        return self._stack.enter_context(connected(self._scheduler, self._workers, self._extra))

    def here(self, key: object, trial: Callable[[], Result]) -> Result:
        """One trial, in this process."""
        if (result := self._journal.get(digest(key))) is None:
            self._journal.put(digest(key), result := trial())
        return result  # type: ignore[no-any-return]

    def map(
        self, title: str, trial: Callable[[Context, Item], Result], context: Context, items: Sequence[Item]
    ) -> list[Result]:
        return self.reduced(title, trial, context, items, lambda result: result)

    def reduced(
        self,
        title: str,
        trial: Callable[[Context, Item], Result],
        context: Context,
        items: Sequence[Item],
        reduce: Callable[[Result], Kept],
    ) -> list[Kept]:
        """Each result is reduced as it comes, so that few are in memory at once."""
        key_of_context = context.key
        keys = [digest(trial.__qualname__, key_of_context, item) for item in items]
        results = {key: reduce(found) for key in keys if (found := self._journal.get(key)) is not None}
        left = {key: item for key, item in zip(keys, items) if key not in results}
        if self._scheduler is None and (not self._workers or len(left) <= 1):
            finished: Iterator[tuple[str, Result]] = ((key, trial(context, item)) for key, item in left.items())
        else:
            finished = self._distributed(trial, context, left)
        for key, result in finished:
            self._journal.put(key, result)
            results[key] = reduce(result)
            self.progress(f"{title}: {len(results):,} of {len(set(keys)):,}")
        return [results[key] for key in keys]

    def _distributed(
        self, trial: Callable[[Context, Item], Result], context: Context, items: dict[str, Item]
    ) -> Iterator[tuple[str, Result]]:
        client, workers = self._cluster
        if (name := (type(context), context.key)) not in self._sent:
            try:
                packed = imported("cloudpickle", "running trials in parallel").dumps(context)
            except (TypeError, pickle.PicklingError) as problem:
                raise InputError(
                    f"a function of yours cannot be sent to the workers ({problem}): use workers=0"
                ) from None
            # Dask warns of its size, but unlike scattered data, a task outlives its worker.
            with warnings.catch_warnings(action="ignore"):
                self._sent = {name: client.submit(pickle.loads, packed, pure=False)}
        done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        futures = {client.submit(trial, self._sent[name], item, pure=False): key for key, item in items.items()}
        for future in futures:
            future.add_done_callback(done.put)
        while futures:
            if workers:
                workers.replace_dead()
            try:
                future = done.get(timeout=1)
                if future in futures:
                    result = future.result(timeout=5)
                    yield futures.pop(future), result
            except queue.Empty:
                continue
            except TimeoutError:  # its worker died with the result, which is being made again
                done.put(future)
            except imported("distributed", "running trials").KilledWorker:
                raise ToolchainError(
                    "one trial keeps killing its worker, perhaps for want of memory: use fewer samples"
                ) from None
