"""The types, macros and instruction wrappers that printed code turns out to need."""

from collections.abc import Sequence

from edgewright.analysis.meaning import inputs_of
from edgewright.describe.core import MISALIGNED_ACCESS, Core
from edgewright.describe.instructions import DESTINATION, Command, Intrinsic
from edgewright.ir.elements import Element, i32, i64, u64

_MACROS = {
    "EW_MIN": "#define EW_MIN(a, b) ((b) < (a) ? (b) : (a))",
    "EW_MAX": "#define EW_MAX(a, b) ((a) < (b) ? (b) : (a))",
    "EW_PIN": '/* Keeps a sum where it is written, so that the compiler does not reorder it and spill. */\n'
    '#define EW_PIN(x) __asm__ volatile("" : "+r"(x))',
    "EW_APART_SUM": "/* GCC limits an asm's operands, so there some sums start from zero, and get the rest after. */\n"
    '#ifdef __clang__\n#define EW_APART_SUM "+r"\n'
    "#define EW_SET_APART(x)\n#define EW_START_APART(x)\n#define EW_REJOIN(x)\n"
    '#else\n#define EW_APART_SUM "=&r"\n'
    "#define EW_SET_APART(x) const uint32_t x##_before = x\n"
    '#define EW_START_APART(x) "li %[" #x "], 0\\n"\n'
    "#define EW_REJOIN(x) x = (int32_t)(x + x##_before)\n#endif",
    "EW_CAP": "/* The top of a clamp is seldom reached, so its branch is the one that is not taken. */\n"
    "#define EW_CAP(x, top) \\\n"
    '  __extension__({ int32_t x_ = (x); if (__builtin_expect(x_ > (top), 0)) { __asm__(""); x_ = (top); } x_; })',
    "EW_SPLAT": "#define EW_SPLAT(V, x) ((x) - (V){0})",
    "EW_SELECT": "#define EW_SELECT(V, M, mask, a, b) ((V)(((M)(mask) & (M)(a)) | (~(M)(mask) & (M)(b))))",
    "EW_HIGH": "/* The top halves of 32-bit products: of the even lanes, and of the odd ones. */\n"
    "#define EW_LOW_HALF(W, U, x) ((W)((U)(x) << 32) >> 32)\n"
    "#define EW_HIGH(W, U, a, b) ((U)(EW_LOW_HALF(W, U, a) * EW_LOW_HALF(W, U, b)) >> 32 \\\n"
    "  | ((U)(((W)(a) >> 32) * ((W)(b) >> 32)) & 0xffffffff00000000u))",
    "EW_CONVERT": "#define EW_CONVERT(V, x) __builtin_convertvector(x, V)",
    "EW_LOAD_SOME": "#define EW_LOAD_SOME(V, p, n) \\\n"
    "  __extension__({ V got_ = *(p) - (V){0}; __builtin_memcpy(&got_, p, (n) * sizeof *(p)); got_; })",
    "EW_STORE_SOME": "#define EW_STORE_SOME(V, p, n, x) \\\n"
    "  do { V put_ = (x); __builtin_memcpy(p, &put_, (n) * sizeof *(p)); } while (0)",
    "EW_BITS": "#define EW_BITS(From, To, x) ((union { From from; To to; }){x}.to)",
    "ew_clz": "static int32_t ew_clz(uint32_t x) {\n  int32_t n = 32;\n  for (; x; x >>= 1) n--;\n  return n;\n}",
}  # fmt: skip


def c_type(element: Element) -> str:
    """A half float is its bits, and a Boolean a byte."""
    if element.real and element.bits > 16:
        return "float" if element.bits == 32 else "double"
    return f"{'' if element.stored.signed and element != u64 else 'u'}int{element.bits}_t"


def assembly(command: Command, registers: dict[str, str], immediates: Sequence[int]) -> str:
    """An instruction as its description spells it, or else by its encoding, so that no assembler has to know it."""
    if command.assembly is not None:
        return command.assembly.format(**registers, **dict(zip(command.immediates, immediates, strict=True)))
    assert command.encoding is not None
    bits = command.encoding.bits
    for operand, value in zip(command.immediates.values(), immediates, strict=True):
        bits |= value << operand.bit & operand.mask
    rs1, rs2 = registers.get("rs1", "x0"), registers.get("rs2", f"x{bits >> 20 & 31}")
    return f".insn r 0x{bits & 127:02x}, {bits >> 12 & 7}, 0x{bits >> 25:02x}, {registers[DESTINATION]}, {rs1}, {rs2}"


class Prelude:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.commands = {command.name: command for command in core.commands}
        self._headers = {"stdint.h": None}
        self._definitions: dict[str, str] = {}
        self.used: set[str] = set()  # the names of the commands that were printed

    def text(self) -> str:
        includes = [f"#include <{header}>" for header in self._headers]
        return "\n".join([*includes, "", *(self._definitions[name] for name in sorted(self._definitions))])

    def includes_for_constants(self) -> str:
        return "#include <math.h>\n" if "math.h" in self._headers else ""

    def macro(self, name: str) -> str:
        self._definitions[name] = _MACROS[name]
        return name

    def library(self, function: str, header: str) -> str:
        """A function of the C library; where the compiler is known, its built-in form, which needs no header."""
        if self.core.isa != "c99":
            return f"__builtin_{function}"
        self._headers[header] = None
        return function

    def special_float(self, value: float) -> str:
        if self.core.isa == "c99":
            magnitude = self.library("NAN" if value != value else "INFINITY", "math.h")
        else:
            magnitude = '__builtin_nanf("")' if value != value else "__builtin_inff()"
        return f"(-{magnitude})" if value < 0 else magnitude

    def type(self, element: Element, lanes: int = 1) -> str:
        if lanes == 1:
            return c_type(element)
        name = f"ew_{element}x{lanes}"
        attributes = f"vector_size({element.bytes_for(lanes)}), aligned(1), may_alias"
        self._definitions[name] = f"typedef {c_type(element)} {name} __attribute__(({attributes}));"
        return name

    def high_product(self, lanes: int, a: str, b: str) -> str:
        """The top halves of two vectors' products. Compilers do not find the instructions for that by themselves."""
        vectors = self.core.vectors
        if vectors is None or not self.core.simulated:
            return f"{self.macro('EW_HIGH')}({self.type(i64, lanes // 2)}, {self.type(u64, lanes // 2)}, {a}, {b})"
        self._headers["riscv_vector.h"] = None
        registers, name, own = max(lanes * 32 // vectors.bits, 1), f"ew_high{lanes}", self.type(i32, lanes)
        whole = self.type(i32, registers * vectors.bits // 32)
        self._definitions[f"~{name}"] = (
            f"static inline __attribute__((always_inline)) {own} {name}({own} a, {own} b) {{\n"
            f"  union {{ {own} own; {whole} whole; }} x = {{a}}, y = {{b}};\n"
            f"  const vint32m{registers}_t first = x.whole, second = y.whole;\n"
            f"  x.whole = __riscv_vmulh(first, second, {lanes});\n"
            "  return x.own;\n}"
        )
        return f"{name}({a}, {b})"

    def word_type(self) -> str:
        anywhere = self.core.isa == "native" or MISALIGNED_ACCESS in self.core.features
        self._definitions["ew_word"] = f"typedef int32_t ew_word __attribute__(({'aligned(1), ' * anywhere}may_alias));"
        return "ew_word"

    def instruction(self, name: str, immediates: Sequence[int]) -> str:
        """The name of a function or macro that does one instruction to its input registers."""
        command = self.commands[name]
        self.used.add(name)
        wrapper = "_".join(["insn", name.replace(".", "_"), *(str(n).replace("-", "m") for n in immediates)])
        inputs = inputs_of(command)
        if isinstance(command.transport, Intrinsic):
            self._headers[command.transport.header] = None
            result, types = command.registers[DESTINATION], command.transport.types
            arguments = ", ".join(f"({types[command.registers[n].element.real]})({n})" for n in inputs)
            returned = self.type(result.element if result.element.real else i32, result.count)
            definition = f"#define {wrapper}({', '.join(inputs)}) (({returned}){command.function}({arguments}))"
        else:
            family, macro = ("Arm", "__arm__") if self.core.is_arm else ("RISC-V", "__riscv")
            refusal = f"This library has instructions for {family}. For another machine, compile the model with -t c."
            self._definitions["!machine"] = f'#ifndef {macro}\n#error "{refusal}"\n#endif'
            sources = [register for register in inputs if register != DESTINATION]
            places = dict.fromkeys(command.registers, "x0")
            places |= {register: f"%{position}" for position, register in enumerate([DESTINATION, *sources])}
            constraints = f'"{"+" if DESTINATION in inputs else "="}r"(rd) : ' + ", ".join(f'"r"({s})' for s in sources)
            parameters = ", ".join(f"int32_t {register}" for register in inputs) or "void"
            definition = "\n".join([
                f"static inline int32_t {wrapper}({parameters}) {{",
                *["  int32_t rd;"] * (DESTINATION not in inputs),
                f'  __asm__("{assembly(command, places, immediates)}" : {constraints});',
                "  return rd;",
                "}",
            ])  # fmt: skip
        self._definitions[wrapper] = definition
        return wrapper
