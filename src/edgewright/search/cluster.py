"""A Dask client: of a scheduler that the user names, or of workers that are started here."""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from edgewright.errors import InputError, ToolchainError
from edgewright.extras import imported

_CONNECT_SECONDS, _START_SECONDS = 10, 120
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Each is a command of its own, as Python's own child processes would run the user's script again."""

    def __init__(self, address: str, folder: str, count: int) -> None:
        options = "--no-nanny --no-dashboard --nthreads 1 --memory-limit 0 --host 127.0.0.1 --death-timeout 60"
        self._command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options.split()]
        self._command += ["--local-directory", folder]
        self._processes = [self._started() for _ in range(count)]
        self._spares = 8 * count

    def _started(self) -> subprocess.Popen[bytes]:
        environment = {**os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)}
        quiet = subprocess.DEVNULL
        return subprocess.Popen(self._command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet)

    def replace_dead(self) -> None:
        for number in [number for number, process in enumerate(self._processes) if process.poll() is not None]:
            if (spares := self._spares - 1) < 0:
                raise ToolchainError(
                    "the workers keep dying, perhaps for want of memory: use fewer, or none, with workers"
                )
            self._processes[number], self._spares = self._started(), spares

    def stop(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()


@contextmanager
def connected(scheduler: str | None, count: int, extra: str = "accuracy") -> Iterator[tuple[Any, Workers | None]]:
    distributed = imported("distributed", "running trials in parallel (workers=0 does without)", extra)
    with ExitStack() as stack:
        logger = logging.getLogger("distributed")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        if scheduler is not None:
            try:
                client = stack.enter_context(
                    distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError, TypeError) as problem:
                raise InputError(f"no Dask scheduler answers at {scheduler} ({problem}): check the address") from None
            deadline = time.monotonic() + _START_SECONDS
            while not client.nthreads():
                if time.monotonic() > deadline:
                    raise InputError(f"the scheduler at {scheduler} has no workers: start some with `dask worker`")
                time.sleep(0.2)
            yield client, None
            return
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="edgewright-"))
        local = {
            "host": "127.0.0.1",
            "protocol": "tcp",
            "dashboard_address": "127.0.0.1:0",
            "scheduler_kwargs": {"dashboard": False},
        }
        cluster = stack.enter_context(distributed.LocalCluster(n_workers=0, silence_logs=logging.CRITICAL, **local))
        stack.callback((workers := Workers(cluster.scheduler_address, folder, count)).stop)
        yield stack.enter_context(distributed.Client(cluster, set_as_default=False)), workers
