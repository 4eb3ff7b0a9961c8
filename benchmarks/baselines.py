"""Peers' figures on the four MLPerf Tiny models. They are deterministic, so they are constants here.

"The library" is the best of CMSIS-NN (99f736a6) and muRISCV-NN (4eb6a1f), each called layer by layer from generated
C with no interpreter, under seven settings of gcc 12 and clang 22: muRISCV-NN with `gcc -O3 -funroll-loops`. QEMU
counted its retired RV32IMC instructions. The arena is that of TensorFlow Lite Micro's x86-64 build.

GAP9's cycles are GreenWaves' results on silicon in MLPerf Tiny v1.0, with NE16 and its vendor's compiler. Vega's energy
is its 615 GOPS/W for int8 software (Rossi and others, arXiv 2110.09101), at two operations a multiply-accumulate.
"""

from typing import NamedTuple


class Baseline(NamedTuple):
    library_instructions: int
    library_flash: int
    micro_arena: int
    gap9_cycles: int


BASELINES = {
    "kws": Baseline(14_070_512, 54_346, 24_272, 176_000),
    "ic": Baseline(49_075_485, 100_704, 55_984, 228_000),
    "vww": Baseline(42_428_734, 270_092, 103_680, 416_000),
    "ad": Baseline(1_149_014, 274_696, 3_984, 65_000),
}
VEGA_PJ_A_MAC = 3.3
