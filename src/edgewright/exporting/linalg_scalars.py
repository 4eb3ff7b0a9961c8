"""Scalar expressions as `arith` and `math` operations.

An exact integer is held in 32 bits where its bounds allow, else in 64, and a comparison in one.
"""

from collections.abc import Mapping

from edgewright.errors import Unsupported
from edgewright.exporting.mlir_text import Value, Writer
from edgewright.ir.elements import Element, i32, i64
from edgewright.ir.expand import expand
from edgewright.ir.scalar import ONE, Expr, clamp, var
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.ir.traverse import with_args

_ON_INTEGERS = {
    "add": "addi", "sub": "subi", "mul": "muli", "min": "minsi", "max": "maxsi", "divide": "divsi", "mod": "remsi",
    "shl": "shli", "shift": "shrsi", "and": "andi", "or": "ori", "xor": "xori",
}  # fmt: skip
_ON_FLOATS = {"add": "addf", "sub": "subf", "mul": "mulf", "div": "divf"}
_BITWISE = ("and", "or", "xor")
_TABLE_ENTRIES = 256


def holder(*exprs: Expr) -> str:
    """The type in which to compute with all of these."""
    if any(expr.real for expr in exprs):
        return "f32"
    return "i32" if all(expr.fits(i32) for expr in exprs) else "i64"


def _needs_spelling(expr: Expr) -> bool:
    match expr.op:
        case "shift":
            return bool(expr.attr != "floor")
        case "divide":
            return bool(expr.attr != "zero") and not (expr.attr == "floor" and expr.args[0].lo >= 0)
        case "mod":
            return expr.args[0].lo < 0
    return expr.op == "round"


class Scalars:
    """Writes expressions at one place in a block, each node once."""

    def __init__(self, writer: Writer, tensors: Mapping[Tensor, Value], counters: Mapping[Expr, Value | int]) -> None:
        """`counters` gives each axis as a value, or as the number of a loop of the `linalg.generic` around."""
        self._writer, self._tensors, self._counters = writer, tensors, counters
        self._known: dict[Expr, Value] = {}
        self._converted: dict[tuple[Expr, str], Value] = {}
        self._spelling = False
        self.loaded: dict[Expr, Value] = {}  # the reads and reductions that are arguments of the block

    def value(self, expr: Expr, element: str) -> Value:
        """A narrower type keeps the low bits."""
        if (expr, element) not in self._converted:
            if expr.op == "const":
                found = self._writer.literal(expr.attr, element)
            elif expr.op == "axis" and element == "index":
                counter = self._counters[expr]
                found = self._writer.op(f"linalg.index {counter} :", element) if isinstance(counter, int) else counter
            elif expr in self.loaded and self.loaded[expr].element == element:
                found = self.loaded[expr]
            elif element == "index":
                found = self._cast(self.value(expr, holder(expr)), element)
            else:
                found = self._cast(self._own(expr), element)
            self._converted[expr, element] = found
        return self._converted[expr, element]

    def binary(self, name: str, a: Value, b: Value) -> Value:
        return self._writer.op(f"arith.{name} {a.name}, {b.name} :", a.element)

    def compare(self, relation: str, a: Value, b: Value) -> Value:
        """Of signed integers, or of floats, where NaN makes it false."""
        name = f"cmpf o{relation}" if a.element == "f32" else f"cmpi {'s' * (relation[0] in 'lg')}{relation}"
        result = self._writer.fresh("i1")
        self._writer.line(f"{result.name} = arith.{name}, {a.name}, {b.name} : {a.type}")
        return result

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self._writer.op(f"arith.select {condition.name}, {a.name}, {b.name} :", a.element)

    def _convert(self, name: str, value: Value, element: str) -> Value:
        return self._writer.op(f"arith.{name} {value.name} : {value.type} to", element)

    def _cast(self, value: Value, element: str, signed: bool = True) -> Value:
        if value.element == element:
            return value
        if "index" in (value.element, element):
            return self._convert("index_cast", value, element)
        if int(element[1:]) < int(value.element[1:]):
            return self._convert("trunci", value, element)
        return self._convert("extsi" if signed and value.element != "i1" else "extui", value, element)

    def _truth(self, expr: Expr) -> Value:
        own = self._own(expr)
        return own if own.element == "i1" else self.compare("ne", own, self._writer.literal(0, own.element))

    def _own(self, expr: Expr) -> Value:
        if expr not in self._known:
            found = self._compute(expr)
            self._known[expr] = found if found.element == "i1" else self._cast(found, holder(expr))
        return self._known[expr]

    def _compute(self, expr: Expr) -> Value:
        if _needs_spelling(expr) and not self._spelling:
            return self._spelled(expr)
        match expr:
            case Expr("const"):
                return self.value(expr, holder(expr))
            case Expr("axis"):
                return self.value(expr, "index")
            case Expr("reduce"):
                return self.loaded[expr]
            case Expr("read"):
                return self._read(expr)
            case Expr("within", (inner,)) if expr.hi - expr.lo < _TABLE_ENTRIES and not self._spelling:
                # MLIR has no promises. A clamp that never bites tells a reader that a table can replace what follows.
                return self._own(clamp(inner, expr.lo, expr.hi))
            case Expr("within" | "late", (inner,)):
                return self._own(inner)
            case Expr("wrap", (inner,), Element(bits, signed)):
                low = self._cast(self.value(inner, holder(inner)), f"i{bits}")
                if bits == 1 and signed:
                    return self._convert("extsi", low, holder(expr))
                return self._cast(low, holder(expr), signed)
            case Expr("where", (condition, a, b)):
                return self.select(self._truth(condition), self.value(a, holder(expr)), self.value(b, holder(expr)))
            case Expr("lt" | "le" | "eq", (a, b)):
                return self.compare(expr.op, self.value(a, holder(a, b)), self.value(b, holder(a, b)))
            case Expr("min" | "max", (a, b)) if expr.real:  # none of MLIR's own treats NaN as these do
                x, y = self._own(a), self._own(b)
                return self.select(self.compare("lt", *((y, x) if expr.op == "min" else (x, y))), y, x)
            case Expr(name, (a, b)) if expr.real and name in _ON_FLOATS:
                return self.binary(_ON_FLOATS[name], self._own(a), self._own(b))
            case Expr(name, (a, b)) if name in _ON_INTEGERS:
                if name in _BITWISE and b.op != "const" and self._own(a).element == self._own(b).element == "i1":
                    return self.binary(_ON_INTEGERS[name], self._own(a), self._own(b))
                element = "i64" if name in ("shl", "shift") and b.hi > 31 else holder(expr, a, b)
                return self.binary(_ON_INTEGERS[name], self.value(a, element), self.value(b, element))
            case Expr("clz", (inner,)):
                return self._writer.op(f"math.ctlz {self.value(inner, 'i32').name} :", "i32")
            case Expr("sqrt", (inner,)):
                return self._writer.op(f"math.sqrt {self._own(inner).name} :", "f32")
            case Expr("float", (inner,)):
                return self._convert("sitofp", self.value(inner, holder(inner)), "f32")
            case Expr("bits" | "from_bits", (inner,)):
                return self._convert("bitcast", self.value(inner, holder(inner)), holder(expr))
            case Expr("round", (inner,)):
                return self._truncated(expr, self._own(inner))
        raise Unsupported(f"its kernel uses {expr.op!r}, which has no form in MLIR's standard dialects")

    def _spelled(self, expr: Expr) -> Value:
        """A rounding rule. Names stand for its operands, so that `expand` changes this node alone."""
        operands = []
        for arg in expr.args:
            if arg.op != "const":
                own = self._own(arg)
                self._known[arg := var(own.name, arg.kind)] = own
            operands.append(arg)
        self._spelling = True
        found = self._own(expand(with_args(expr, tuple(operands))))
        self._spelling = False
        return found

    def _truncated(self, expr: Expr, value: Value) -> Value:
        """The float lies within the bounds already, but those of more than 24 bits were rounded on the way."""
        if max(-expr.lo, expr.hi) <= 1 << 24:
            return self._convert("fptosi", value, "i32")
        least, most = (self._writer.literal(bound, "i64") for bound in (expr.lo, expr.hi))
        whole = self._convert("fptosi", value, "i64")
        if expr.hi > i64.hi // 2:
            whole = self.select(self.compare("lt", value, self._writer.literal(2.0**63, "f32")), whole, most)
        return self.binary("minsi", self.binary("maxsi", whole, least), most)

    def _read(self, access: Expr) -> Value:
        tensor, guard, element = access.attr, guard_of(access), holder(access)
        if access in self.loaded:
            return self._cast(self.loaded[access], element, tensor.element.signed)
        index = index_of(access)
        if guard is not ONE:
            index = tuple(clamp(position, 0, extent - 1) for position, extent in zip(index, tensor.shape))
        stored = self._writer.extracted(self._tensors[tensor], [self.value(position, "index") for position in index])
        found = self._cast(stored, element, tensor.element.signed)
        if guard is ONE:
            return found
        return self.select(self._truth(guard), found, self.value(outside_of(access), element))
