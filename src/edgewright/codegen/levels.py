"""The functions that choose among a library's levels."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from edgewright.describe.chip import Chip
from edgewright.ir.attributes import Plain
from edgewright.ir.control import BranchOp, StateOp
from edgewright.ir.graph import module_fact, operations
from edgewright.ir.layers import LayerOp

_FRACTION_BITS = 12


@dataclass(frozen=True)
class Levels:
    offset: int  # in the state, of the level and the controller's pace
    cycles: tuple[int, ...]
    simulated: bool  # or else estimated

    @staticmethod
    def of(module: ModuleOp, chip: Chip) -> "Levels | None":
        control = next((op for op in operations(module) if isinstance(op, StateOp) and "levels" in op.attributes), None)
        if control is None:
            return None
        count, offset = control.attributes["levels"], control.attributes["offset"]
        assert isinstance(count, Plain) and isinstance(offset, Plain) and control.parent is not None
        if module_fact(module, "timed_on", None) == chip.fingerprint and all(
            known := module_fact(module, "level_cycles", [0])
        ):
            return Levels(offset.data, tuple(known), True)
        block, blocks = control.parent, []
        for _ in range(count.data - 1):
            branch = next(op for op in block.ops if isinstance(op, BranchOp))
            blocks.append(branch.then.block)
            block = branch.otherwise.block
        return Levels(offset.data, tuple(map(_estimate, [*blocks, block])), False)

    def declarations(self, name: str) -> str:
        macro, basis = name.upper(), "simulated" if self.simulated else "estimated"
        return f"""\
/* Level 0 is the most accurate, and the last is the cheapest. A reset leaves the level as it is. */
#define {macro}_LEVELS {len(self.cycles)}
#define {macro}_LEVEL_CYCLES {{{", ".join(map(str, self.cycles))}}} /* {basis} */
int {name}_level(const void *state);
void {name}_set_level(void *state, int level); /* one out of range is the nearest */

/* Call after each run, with the time that it took and the time allowed, in any one unit. Sets and gives the level. */
int {name}_adapt(void *state, uint32_t elapsed, uint32_t deadline);

/* Define this to overrule the controller. */
#ifndef {macro}_POLICY
#define {macro}_POLICY(proposed, elapsed, deadline) (proposed)
#endif

"""

    def start(self) -> str:
        return f"  uint32_t *control = {self._control};\n  control[0] = control[1] = 0;"

    @property
    def _control(self) -> str:
        return f"(uint32_t *)((char *)state + {self.offset})"

    def definitions(self, name: str) -> str:
        macro, bits, most = name.upper(), _FRACTION_BITS, max(self.cycles)
        shares = ", ".join(str(-(-(cycles << bits) // most)) for cycles in self.cycles)
        gains = ", ".join(str(min((most << bits) // cycles, 1 << 30)) for cycles in self.cycles)
        return f"""
int {name}_level(const void *state) {{ return *(const int32_t *)((const char *)state + {self.offset}); }}

void {name}_set_level(void *state, int level) {{
  *{self._control} = (uint32_t)(level < 0 ? 0 : level < {macro}_LEVELS ? level : {macro}_LEVELS - 1);
}}

/* The pace is the time that the slowest level would take now. It rises at once, and falls by halves. */
int {name}_adapt(void *state, uint32_t elapsed, uint32_t deadline) {{
  static const uint32_t shares[] = {{{shares}}}, gains[] = {{{gains}}};
  uint32_t *pace = {self._control} + 1;
  const int last = {name}_level(state);
  const uint64_t seen = (uint64_t)elapsed * gains[last] >> {bits};
  *pace = seen > UINT32_MAX ? UINT32_MAX : seen >= *pace ? (uint32_t)seen : (uint32_t)((seen + *pace) >> 1);
  int level = {self.cycles.index(min(self.cycles))}; /* the fastest, if none fits */
  for (int other = level - 1; other >= 0; other--) {{
    const uint32_t margin = other < last ? deadline >> 4 : 0; /* so that it does not swing between two */
    if ((uint64_t)*pace * shares[other] >> {bits} <= deadline - margin) level = other;
  }}
  {name}_set_level(state, {macro}_POLICY(level, elapsed, deadline));
  return {name}_level(state);
}}
"""


def _estimate(block: Block) -> int:
    return max(sum(op.fact("estimated_cycles", 0) for op in block.walk() if isinstance(op, LayerOp)), 1)
