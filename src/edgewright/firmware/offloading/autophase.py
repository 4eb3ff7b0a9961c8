"""The 56 counts of AutoPhase (Huang and others, 2019), in its order."""

from collections import Counter
from collections.abc import Iterable, Iterator

from edgewright.firmware.llvm.syntax import CASTS, FLOAT_CASTS, Function, Instruction, number_in
from edgewright.firmware.llvm.types import bits_of
from edgewright.firmware.offloading.operations import is_work

_BINARY = "add sub mul udiv sdiv urem srem and or xor shl lshr ashr fadd fsub fmul fdiv frem"
_MEMORY, _UNARY = (
    ("load", "store", "alloca", "getelementptr", "call"),
    (*CASTS, *FLOAT_CASTS, "load", "alloca", "extractvalue"),
)
_NAMES = """
blocks_phi_arguments_over_5 blocks_phi_arguments_1_to_5 blocks_p1 blocks_p1_s1 blocks_p1_s2 blocks_s1 blocks_p2
blocks_p2_s1 blocks_p2_s2 blocks_s2 blocks_p_over_2 blocks_1_to_3_phis blocks_over_3_phis blocks_no_phi
blocks_phi_first branches integer_calls critical_edges edges constants_32 constants_64 zeros ones jumps
binary_with_constant ashr add alloca and blocks_medium blocks_small bitcast br call getelementptr icmp lshr load
mul or phi ret sext select shl store sub trunc xor zext blocks instructions memory functions phi_arguments unary
"""
NAMES = tuple(_NAMES.split())


def counts(functions: Iterable[Function]) -> dict[str, float]:
    found = Counter(name for function in functions for name in _of_function(function))
    return {name: found[name] for name in NAMES}


def _of_function(function: Function) -> Iterator[str]:
    yield "functions"
    entering = Counter(target for block in function.blocks.values() for target in block[-1].targets)
    for name, whole in function.blocks.items():
        block = [own for own in whole if own.op != "call" or is_work(own)]
        before, after, phis = entering[name], len(block[-1].targets), [own for own in block if own.op == "phi"]
        arguments = sum(len(phi.incoming) for phi in phis)
        yield from ("blocks", f"blocks_p{before}", f"blocks_s{after}", f"blocks_p{before}_s{after}")
        yield from ["blocks_p_over_2"] * (before > 2) + ["edges"] * after + ["phi_arguments"] * arguments
        yield from ("critical_edges" for target in block[-1].targets if after > 1 and entering[target] > 1)
        if phis:
            yield "blocks_phi_first"
            yield "blocks_phi_arguments_over_5" if arguments > 5 else "blocks_phi_arguments_1_to_5"
        yield "blocks_over_3_phis" if len(phis) > 3 else "blocks_1_to_3_phis" if phis else "blocks_no_phi"
        yield "blocks_small" if len(block) < 15 else "blocks_medium" if len(block) <= 500 else "blocks_large"
        for instruction in block:
            yield from _of_instruction(instruction)


def _of_instruction(own: Instruction) -> Iterator[str]:
    yield from ("instructions", own.op)
    constants = [(bits_of(kind), number_in(value)) for kind, value in own.operands if bits_of(kind)]
    constants = [(bits, number) for bits, number in constants if number is not None]
    for bits, number in constants:
        yield from (f"constants_{bits}", "zeros" if number == 0 else "ones" if number == 1 else "others")
    facts = {
        "branches": own.op == "br",
        "jumps": own.op == "br" and len(own.targets) == 1,
        "integer_calls": own.op == "call" and bits_of(own.type),
        "binary_with_constant": own.op in _BINARY.split() and constants,
        "memory": own.op in _MEMORY,
        "unary": own.op in _UNARY,
    }
    yield from (name for name, holds in facts.items() if holds)
