"""Taking a function to IR in which no branch, address or slow operation depends on a secret."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from edgewright.firmware.building import Build
from edgewright.firmware.hardening.branches import NeedsHelper, remove_a_branch
from edgewright.firmware.hardening.operations import by_helper, masked_choice, scanning, spelled_out
from edgewright.firmware.hardening.secrets import Secrets
from edgewright.firmware.hardening.writing import Refusal, replace_each
from edgewright.firmware.llvm.flow import prune
from edgewright.firmware.llvm.passes import after_passes
from edgewright.firmware.llvm.reading import inlined, unoptimised
from edgewright.firmware.llvm.syntax import Function

_TIDYING = ("lower_switch", "sroa", "unify_function_exit_nodes", "loop_simplify", "lcssa")
_MOST_ROUNDS = 2000


class _Hardener:
    def __init__(self, build: Build, name: str, secrets: Collection[str], sizes: Mapping[str, int]) -> None:
        self._name, self._secrets, self._sizes, self.counts = name, secrets, sizes, Counter[str]()
        self._helpers = unoptimised(build, Path(__file__).with_name("helpers.c"))
        self._slow_division = build.chip.core.cycles.divide_least < build.chip.core.cycles.divide

    def _after(self, function: Function, *passes: str) -> Function:
        return prune(Function(after_passes(str(prune(function)), *passes), self._name))

    def _with_helpers(self, function: Function) -> Function:
        """Only those that are called stay in the module, and only until they are in place."""
        called = {own.callee: own for own in function if (own.callee or "").startswith("@ew_")}
        function.after += "".join(
            f"declare {own.type} {name}({', '.join(part.type for part in own.operands)})\n"
            for name, own in called.items()
        )
        text = after_passes(str(function), linked=[self._helpers])
        text = re.sub(r"^define (?:dso_local )?(?=[^\n]*@ew_)", "define internal ", text, flags=re.MULTILINE)
        return self._after(inlined(Function(text, self._name), self._name), "global_dead_code_eliminate")

    def _step(self, function: Function) -> Function | None:
        """None if nothing is left to do."""
        secrets = Secrets(function, self._secrets, self._sizes)
        try:
            if remove_a_branch(changed := Function(str(function), self._name), secrets):
                self.counts["branches"] += 1
                return changed
        except NeedsHelper as need:
            text = need.args[0].text.partition("(")[0]
            replace_each(function, lambda own: by_helper(function, own) if own.text.partition("(")[0] == text else None)
            return self._with_helpers(function)
        changes: dict[str, Callable[..., object]] = {
            "accesses": scanning,
            "operations": partial(spelled_out, slow_division=self._slow_division),
        }
        for kind, change in changes.items():
            if count := replace_each(function, partial(change, function, secrets)):  # type: ignore[arg-type]
                self.counts[kind] += count
                return self._with_helpers(function)
        return None

    def hardened(self, function: Function) -> Function:
        for _ in range(_MOST_ROUNDS):
            if (following := self._step(function := self._after(function, *_TIDYING))) is None:
                replace_each(function, partial(masked_choice, function, Secrets(function, self._secrets, self._sizes)))
                return function
            function = following
        raise Refusal(function, next(iter(function)), f"it has more than {_MOST_ROUNDS:,} secret branches")


def constant_time(
    build: Build, path: Path, name: str, secrets: Collection[str], sizes: Mapping[str, int]
) -> tuple[Function, Counter[str]]:
    """With how many branches, accesses and operations were changed.

    The source's shape tells a loop's public ends from its secret ones, so that is hardened first. The optimiser then
    makes new choices out of plain arithmetic, which are hardened in turn.
    """
    hardener = _Hardener(build, name, secrets, sizes)
    function = inlined(Function(after_passes(unoptimised(build, path)), name), name)
    function = hardener.hardened(Function(after_passes(str(function), "jump_threading"), name))
    counts, optimised = hardener.counts.copy(), Function(after_passes(str(function), "O2"), name)
    with suppress(Refusal):
        function = hardener.hardened(optimised)
    return function, counts
