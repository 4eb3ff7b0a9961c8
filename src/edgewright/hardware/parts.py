"""Counting what a plan's circuits are made of, without building them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from edgewright.analysis.widths import widths
from edgewright.hardware.plans.nests import Nest, is_product
from edgewright.hardware.plans.runs import Run
from edgewright.hardware.plans.settings import Settling, is_power_of_two
from edgewright.hardware.plans.units import Lane, UnitPlan
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import rewrite, walk

# Stored bits, with their enables; and the cells, of one bit each, of products, adders and selectors.
Parts = Counter[str]
_WRITTEN_BITS, _POINTER_BITS = 2 * 56 + 10, 12


def _partial_products(expr: Expr, bits: Mapping[Expr, int]) -> int:
    """A signed factor is extended to the width of the product."""
    width, signed = bits[expr], any(arg.lo < 0 for arg in expr.args)
    rows, columns = (width if signed and arg.lo < 0 else bits[arg] for arg in expr.args)
    return sum(min(columns, width - row) for row in range(min(rows, width)))


def _of_operation(expr: Expr, bits: Mapping[Expr, int]) -> Parts:
    width, widest = bits[expr], max((bits[arg] for arg in expr.args), default=0)
    fixed = next((arg.lo for arg in expr.args if arg.op == "const"), None)
    match expr.op:
        case "add" | "sub":
            return Parts(adder=width if fixed is None else width // 3)
        case "mul" if fixed is None:
            return Parts(product=_partial_products(expr, bits))
        case "mul":
            return Parts(adder=width * (abs(fixed or 0).bit_count() - (fixed is not None and fixed > 0)))
        case "lt" | "le" | "eq":
            return Parts(selector=2 * widest if fixed is None else widest // 3)
        case "min" | "max":
            return Parts(selector=2 * widest + width if fixed is None else widest)
        case "where":
            return Parts(selector=width if fixed is None else width // 3)
        case "and" | "or" | "xor" if fixed is None:
            return Parts(selector=(width + 1) // 2)
        case "shl" | "shift" if expr.args[1].op != "const":
            return Parts(selector=max(width, bits[expr.args[0]]) * bits[expr.args[1]])
        case "divide" | "mod" if not is_power_of_two(expr.args[1]):
            return Parts(adder=bits[expr.args[0]] * bits[expr.args[1]] * 2)
        case "read":
            return Parts(selector=expr.attr.size * width // 6)
    return Parts(selector=widest if expr.op == "clz" else 0)


def _sum(parts: Iterable[Parts]) -> Parts:
    total = Parts()
    for own in parts:
        total.update(own)
    return total


def _of_settings(settings: Sequence[Expr], bits: Mapping[Expr, int]) -> Parts:
    settling = Settling.of(settings)
    found = _sum(_of_operation(expr, bits) for expr in settings if expr not in settling.remainders)
    slow = sum(bits[expr] + 2 for expr in settling.remainders)
    return found + Parts(
        stored=sum(bits[expr] for expr in settling.products) // 2 + 2 * slow, adder=3 * slow, selector=4 * slow
    )


def _of_run(run: Run) -> Parts:
    skews = (32 // run.grain - 1).bit_length()
    return Parts(
        selector=(run.length * run.unit + run.length + 16) * skews, adder=(run.words - 1) * run.address_bits // 3
    )


def _carried_bits(nest: Nest, bits: Mapping[Expr, int]) -> int:
    known = nest.known_after
    wanted = [*((after, expr) for after, (expr, _) in nest.uses()), *((known[e], a) for e in known for a in e.args)]
    crossings = {(stage, expr) for after, expr in wanted if known[expr] >= 0 for stage in range(known[expr], after)}
    flags = sum(fetch.run.words + (32 // fetch.run.grain - 1).bit_length() for fetch in nest.fetches)
    return sum(bits[expr] for _, expr in crossings) + flags


def _of_nest(nest: Nest, bits: Mapping[Expr, int], depth: int) -> Parts:
    """Without its multipliers."""
    moving = [expr for expr, after in nest.known_after.items() if after >= 0 and expr in bits]
    found = _sum(_of_operation(expr, bits) for expr in moving if not nest.is_multiplier(expr))
    found += _sum(map(_of_run, (*(fetch.run for fetch in nest.fetches), *nest.stores)))
    counted = sum(bits[level.counter] for level in nest.levels)
    grown = sum(bits.get(product, 0) for product, _, _ in nest.products)
    history = sum(bits[end] for end in nest.overlap[2:]) * (depth + 2)
    carried = _carried_bits(nest, bits) * depth
    return found + Parts(
        stored=counted + grown + carried + history, adder=grown + counted // 3, selector=carried + 2 * history
    )


def _shape_of(product: Expr, bits: Mapping[Expr, int]) -> tuple[object, ...]:
    return tuple((bits[arg], arg.lo < 0) for arg in product.args)


def _of_multipliers(users: Sequence[Sequence[Expr]], bits: Mapping[Expr, int]) -> Parts:
    """Those of one shape are shared, behind selectors."""
    banks: dict[tuple[object, ...], tuple[Expr, list[int]]] = {}
    for products in users:
        shapes = {expr: _shape_of(expr, bits) for expr in products}
        for shape, count in Counter(shapes.values()).items():
            banks.setdefault(shape, (next(e for e in products if shapes[e] == shape), []))[1].append(count)
    return _sum(
        Parts(
            product=max(counts) * _partial_products(expr, bits),
            selector=(sum(counts) - max(counts)) * sum(bits[arg] for arg in expr.args),
        )
        for expr, counts in banks.values()
    )


def of_lane(lane: Lane, copying: bool) -> Parts:
    bits = lane.bits
    found = _of_settings(lane.settings, bits) + Parts(stored=sum(bits[expr] for expr in lane.sums))
    found += Parts(stored=sum(bits[field] for field in lane.fields) * copying + lane.writers * _WRITTEN_BITS)
    for summing in True, False:
        nests, depth, readers = lane.nests(summing), lane.depth(summing), lane.readers(summing)
        found += _sum(_of_nest(nest, bits, depth) for nest in nests)
        found += _of_multipliers([[*filter(nest.is_multiplier, nest.known_after)] for nest in nests], bits)
        asked = sum(fetch.run.words * fetch.run.address_bits for nest in nests[1:] for fetch in nest.fetches)
        put = sum(run.words * 56 for nest in nests[1:] for run in nest.stores)
        found += Parts(
            stored=readers * (32 * depth + _POINTER_BITS), selector=readers * 32 * (3 * depth - 2) + asked + put
        )
    return found


def of_unit(plan: UnitPlan) -> Parts:
    depth, bus = plan.depth, plan.bus
    used = plan.register_mask if plan.spans else plan.queued_mask
    queued = plan.queued_mask.bit_count() * depth * plan.copies
    found = _sum(of_lane(lane, plan.copies) for lane in plan.lanes)
    found += Parts(stored=used.bit_count() * max(bus.contexts, 1) + queued + depth * (depth + 4), selector=queued)
    if plan.spans:
        written, read = (max(len(sides[side]) for sides in plan.spans.values()) for side in (0, 1))
        width = 2 * max(memory.size * memory.copies for memory in plan.memories).bit_length()
        kept = (written + read) * width * depth
        found += _of_settings(list(plan.span_bits), plan.span_bits)
        found += Parts(stored=kept + used.bit_count(), selector=kept + 2 * width * written * (written + 2 * read))
    return found


def of_instructions(results: Iterable[Expr]) -> Parts:
    listed = list(results)
    bits = widths((result, 32) for result in listed)
    products = [[*filter(is_product, walk(result))] for result in listed]
    # Instructions that share multipliers also share what they do alike with the products.
    firsts: dict[tuple[object, int], Expr] = {}
    merged = []
    for result, own in zip(listed, products):
        taken = Counter[object]()
        stand_ins = {}
        for expr in own:
            taken[shape := _shape_of(expr, bits)] += 1
            stand_ins[expr] = firsts.setdefault((shape, taken[shape]), expr)
        merged.append(rewrite(result, before=stand_ins.get))
    factors = [(arg, bits[arg]) for own in products for expr in own for arg in expr.args]
    needed = widths([*((result, 32) for result in merged), *factors])
    found = _sum(_of_operation(expr, needed) for expr in needed if not is_product(expr))
    return found + _of_multipliers(products, bits) + Parts(stored=64, selector=32 * len(set(merged)) + 64)
