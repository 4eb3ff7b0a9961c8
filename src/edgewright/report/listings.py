"""Each layer's IR, C and assembly. Layers share functions, so those are kept once, and the page puts them together."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from edgewright.goals import Goals
from edgewright.report.study import Row, Study
from edgewright.simulator.disassembly import disassemble
from edgewright.toolchain import board, native
from edgewright.toolchain.compilers import compiler_for
from edgewright.toolchain.elf import Image, symbols_in
from edgewright.toolchain.workshop import workshop

_C_FUNCTION = re.compile(r"^(?:EW_LAYER )?static void (\w+)\(.*?^\}$", re.MULTILINE | re.DOTALL)
_ASSEMBLED = re.compile(
    r"^_?([A-Za-z]\w*):.*?\n(.*?)^(?:\.?Lfunc_end|\s*\.size|\s*\.cfi_endproc)", re.MULTILINE | re.DOTALL
)
_LEAST_SHARE, _MOST_LINES = 0.005, 4000


def _reached(entry: str, functions: Mapping[str, str]) -> list[str]:
    found = [entry] * (entry in functions)
    for name in found:
        found += [
            word
            for word in dict.fromkeys(re.findall(r"\w+", functions[name]))
            if word in functions and word not in found
        ]
    return found


def _shortened(lines: list[Any]) -> list[Any]:
    return (
        lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], f"… and {len(lines) - _MOST_LINES:,} more lines"]
    )


def _compiled(study: Study) -> dict[str, list[str]]:
    """Where nothing counts instructions, the C compiler is asked for its own listing."""
    artifact, core = study.artifact, study.chip.core
    compiler = compiler_for(Goals(objective=artifact.objective, cc=artifact.cc))
    files = {name: text.decode() for name, text in artifact.files.items() if name.endswith((".c", ".h"))}
    with workshop(files, compiler) as shop:
        flags = board.compiling_flags(study.chip, compiler) if core.simulated else native.compiling_flags(compiler)
        text = shop.assembly(f"{artifact.name}.c", flags)
    bodies = ((name, body.expandtabs(8).splitlines()) for name, body in _ASSEMBLED.findall(text))
    return {name: [line for line in lines if not re.match(r"\s*(\.\w+(\s|$)|[#@;]|$)", line)] for name, lines in bodies}


class _Binary:
    def __init__(self, study: Study) -> None:
        functions = (s for s in symbols_in(study.artifact.binary) if s.is_function and s.size)
        self.functions = sorted({s.address: (s.address, s.size, s.name) for s in functions}.values())
        self.starts = [start for start, _, _ in self.functions]
        (code,) = (section for section in Image.of(study.artifact.binary).sections if section.executable)
        self.lines = disassemble(study.chip.core, code.content, code.address)

    def addresses(self, number: int) -> list[int]:
        start, size, _ = self.functions[number]
        return [at for at in range(start, start + size, 2) if at in self.lines]

    def heat(self, row: Row, shown: dict[str, list[str]]) -> list[tuple[str, list[int], list[int]]]:
        """The functions in which a layer spent its cycles, the dearest first, with each line's runs and cycles."""
        runs, cycles, spent = Counter[int](), Counter[int](), Counter[int]()
        for seen in (stretch.observed for stretch in row.stretches if stretch.observed):
            runs.update(dict(zip(seen.addresses.tolist(), seen.runs.tolist())))
            cycles.update(dict(zip(seen.addresses.tolist(), seen.cycles.tolist())))
        for address, count in cycles.items():
            spent[bisect_right(self.starts, address) - 1] += count
        found, total = [], spent.total()
        for number, count in spent.most_common():
            name = self.functions[number][2] if number >= 0 else ""
            if name and count >= _LEAST_SHARE * total and not name.endswith("_run"):
                places = self.addresses(number)[:_MOST_LINES]
                shown.setdefault(name, [f"{at:x}  {self.lines[at]}" for at in places])
                found.append((name, [runs[at] for at in places], [cycles[at] for at in places]))
        return found


def _only(names: Iterable[str], texts: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {name: _shortened(texts[name]) for name in names if name in texts}


def listings(study: Study) -> dict[str, Any]:
    artifact, assembly = study.artifact, dict[str, list[str]]()
    functions = {found[1]: found[0] for found in _C_FUNCTION.finditer(artifact.files[f"{artifact.name}.c"].decode())}
    called = {entry: _reached(entry, functions) for entry in {row.detail("function") for row in study.rows}}
    binary = _Binary(study) if study.is_observed else None
    if binary is None:
        assembly = _only(functions, _compiled(study))
    layers = []
    for row in study.rows:
        names = called[row.detail("function")]
        heat = binary.heat(row, assembly) if binary else [(name, [], []) for name in names if name in assembly]
        layers.append({"ir": "\n".join(_shortened(row.detail("ir").split("\n"))), "c": names, "assembly": heat})
    code = {name: "\n".join(_shortened(text.split("\n"))) for name, text in functions.items()}
    return {"layers": layers, "c": code, "assembly": assembly}
