"""Peers' figures on the four MLPerf Tiny models. They are deterministic, so they are constants here.

"The library" is the best of CMSIS-NN (99f736a6) and muRISCV-NN (4eb6a1f), each called layer by layer from generated
C with no interpreter, under seven settings of gcc 12 and clang 22: muRISCV-NN with `gcc -O3 -funroll-loops`. QEMU
counted its retired RV32IMC instructions. The arena is that of TensorFlow Lite Micro's x86-64 build.
"""

from typing import NamedTuple


class Baseline(NamedTuple):
    library_instructions: int
    library_flash: int
    micro_arena: int


BASELINES = {
    "kws": Baseline(14_070_512, 54_346, 24_272),
    "ic": Baseline(49_075_485, 100_704, 55_984),
    "vww": Baseline(42_428_734, 270_092, 103_680),
    "ad": Baseline(1_149_014, 274_696, 3_984),
}
