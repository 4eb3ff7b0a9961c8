"""Running the C compiler, in a temporary folder."""

import itertools
import os
import re
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from edgewright.errors import ToolchainError
from edgewright.toolchain import zig
from edgewright.toolchain.cache import keep, recall
from edgewright.toolchain.compilers import OWN, Compiler
from edgewright.toolchain.scratch import blame_full_disk, scratch

_COMMON = ("-g0", "-fomit-frame-pointer", "-fno-math-errno", "-fno-stack-protector", "-fno-sanitize=all")
_WITHOUT_LIBRARIES = {"-c", "-S", "-E", "-nostdlib"}
_POLL_SECONDS = 0.2
_AWKWARD, _LINK = re.compile(r'["\\:]'), re.compile(r"link-\d+(\.\w+)?")


class Workshop:
    """A temporary folder of sources to compile. Paths are relative to it, so that none ends up in a binary."""

    def __init__(self, folder: Path, compiler: Compiler) -> None:
        self.folder, self.compiler = folder, compiler
        self._abandoned, self._links = threading.Event(), itertools.count()

    def write(self, files: Mapping[str, str]) -> None:
        for path, text in files.items():
            (self.folder / path).parent.mkdir(exist_ok=True)
            (self.folder / path).write_text(text, "utf-8")

    def cc(self, *arguments: str) -> None:
        if self.compiler.kind != "zig":
            self._run([*self.compiler.words, *arguments, *self.compiler.overrides], {})
            return
        folder = self.folder / "zig-libraries"
        caches = {"ZIG_GLOBAL_CACHE_DIR": str(folder), "ZIG_LOCAL_CACHE_DIR": str(self.folder / "zig")}
        links: dict[str, str] = {}
        words = [plain for word in arguments for plain in self._plain(word, links)]
        try:
            with _libraries(folder, arguments):
                self._run([str(zig.executable()), "cc", *words], caches)
        except ToolchainError as problem:
            raise ToolchainError(_LINK.sub(lambda found: links.get(found[0], found[0]), str(problem))) from None

    def _plain(self, word: str, links: dict[str, str]) -> list[str]:
        """An argument, with a link for a path that zig could not read back from its own list of dependencies."""

        def link(to: Path) -> str:
            links[name := f"link-{next(self._links)}{to.suffix * to.is_file()}"] = str(to)
            (self.folder / name).symlink_to(to)
            return name

        path = Path(word.removeprefix("-I"))
        if os.name != "posix" or not path.is_absolute() or not _AWKWARD.search(word):
            return [word]
        if word.startswith("-I"):
            return [f"-I{link(path)}"]
        if _AWKWARD.search(path.name):
            return ["-iquote", link(path.parent), link(path)]
        return [f"{link(path.parent)}/{path.name}"]

    def _run(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        environment, said = {**os.environ, "LC_ALL": "C", **variables}, None  # the linker's messages are read
        with subprocess.Popen(
            command, cwd=self.folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
            errors="replace",
        ) as tool:  # fmt: skip
            try:
                while said is None and not self._abandoned.is_set():
                    with suppress(subprocess.TimeoutExpired):
                        said = tool.communicate(timeout=_POLL_SECONDS)[1]
            finally:
                tool.kill()
        if tool.returncode:
            blame_full_disk(self.folder, tool.returncode, said := said or "")
            raise ToolchainError(f"{self.compiler} failed (exit {tool.returncode}):\n{said[:3000].rstrip()}")

    def compile(self, sources: Sequence[str], flags: Sequence[str]) -> list[str]:
        objects = [f"{number}.o" for number in range(len(sources))]
        flags = self._all(flags)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            try:
                list(pool.map(lambda source, built: self.cc(*flags, "-c", source, "-o", built), sources, objects))
            except BaseException:
                self._abandoned.set()  # an interrupt reaches only this thread, and a big model compiles for minutes
                raise
        return objects

    def assembly(self, source: str, flags: Sequence[str]) -> str:
        self.cc(*self._all(flags), "-S", source, "-o", "listing.s")
        return (self.folder / "listing.s").read_text("utf-8", "replace")

    def _all(self, flags: Sequence[str]) -> list[str]:
        return ["-Os" if self.compiler.for_size else "-O2", *_COMMON, *flags]


@contextmanager
def _libraries(folder: Path, arguments: Sequence[str]) -> Iterator[None]:
    """Lends zig the run-time libraries that it has built before, which take seconds.

    It would link whatever it found in a cache of its own, damaged or not. So they are kept in ours, which is checked.
    """
    if _WITHOUT_LIBRARIES.intersection(arguments):
        yield
        return
    machine = [word for before, word in zip(("", *arguments), arguments) if before == "-target" or word[:2] == "-m"]
    lent = recall(key := ("zig's libraries", machine)) or {}
    for name, content in lent.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    yield
    # Its products are in o/, and what they were made from in b/ and h/.
    built = {path.relative_to(folder).as_posix(): path for path in folder.glob("[obh]/**/*") if path.is_file()}
    if built.keys() - lent.keys():
        keep(key, {name: path.read_bytes() for name, path in built.items()})


@contextmanager
def workshop(files: Mapping[str, str], compiler: Compiler = OWN) -> Iterator[Workshop]:
    with scratch() as folder:
        shop = Workshop(folder, compiler)
        shop.write(files)
        yield shop
