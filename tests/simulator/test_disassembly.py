"""Listings, against Capstone's for the standard instructions."""

import re

import pytest

import edgewright as ew
from edgewright.simulator.disassembly import disassemble
from edgewright.toolchain.elf import Image
from support.compiled import DIGITS

# Where Capstone prints a shorthand or a compressed form, the operands are laid out otherwise.
PLAIN = re.compile(r"(add|sub|mul\w*|sl[lt]\w*|sr[al]i?|xori?|ori?|andi?|addi|l[bhw]u?|s[bhw]|lui|b(eq|ne|lt|ge)u?)$")


def words(text):
    return [word if word[0].isalpha() else int(word, 0) for word in re.findall(r"[\w-]+", text)]


def listing(target):
    (code,) = (s for s in Image.of(ew.compile(DIGITS, target)._artifact.binary).sections if s.executable)
    return code, disassemble(ew.target(target).core, code.content, code.address)


def test_standard_instructions_read_as_capstone_reads_them():
    capstone = pytest.importorskip("capstone")
    (code, lines), compared = listing("rv32imc"), set()
    reader = capstone.Cs(capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC)
    for found in (found for found in reader.disasm(code.content, code.address) if PLAIN.match(found.mnemonic)):
        ours, theirs = words(lines[found.address]), words(f"{found.mnemonic} {found.op_str}")
        if found.mnemonic.startswith("b"):  # Capstone gives a branch's distance
            theirs[-1] += found.address
        assert ours == theirs
        compared.add(found.mnemonic)
    assert len(compared) > 12 and not any(text.startswith(".word") for text in lines.values())


@pytest.mark.parametrize(
    ("target", "wanted"),
    [
        ("cv32e40p", [r"cv\.sdotsp\.b \w+, \w+, \w+", r"cv\.lw \w+, \(\w+\), \d+", r"cv\.setupi?0 "]),
        ("rv32-vector", [r"vle8 v\d+, \(\w+\)", r"vwmacc v\d+, \w+, v\d+", "vseti?vli "]),
        ("examples/dot_product_chip.py", [r"dot4 \w+, \w+, \w+$"]),
    ],
)
def test_described_and_vector_instructions_have_their_names(target, wanted):
    lines = listing(target)[1].values()
    assert [pattern for pattern in wanted if not any(re.match(pattern, text) for text in lines)] == []
