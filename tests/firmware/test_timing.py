"""`firmware timing`. Unicorn's traces decide what leaks; for mispredictions, how the routine was written does."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgewright.errors import InputError
from edgewright.firmware.binary import Binary
from edgewright.firmware.building import Build
from edgewright.firmware.calling import Routine
from edgewright.firmware.timing.check import check_timing
from edgewright.firmware.timing.inputs import Threat
from edgewright.firmware.timing.values import Term, bits_of, computed
from edgewright.simulator import rows
from edgewright.simulator.table import instruction_table
from support.compiled import cli
from support.firmware import DECLARED, chip, is_meant_to_leak, routine, threat_of
from support.gcc import tool

z3 = pytest.importorskip("z3")
QUICK = {
    ("select_mask", "2"),
    ("select_mask", "0"),
    ("divide_by_secret", "2"),
    ("chacha20", "2"),
    ("bypass_plain", "2"),
    ("bypass_masked", "2"),
}
CASES = [
    pytest.param(name, level, marks=[pytest.mark.slow] * ((name, level) not in QUICK))
    for name in DECLARED
    for level in "02s"
]
WORDS = st.sampled_from([0, 1, 2, 31, 32, 255, 1 << 31, (1 << 31) - 1, (1 << 32) - 1]) | st.integers(0, (1 << 32) - 1)


@pytest.mark.parametrize(("name", "level"), CASES)
def test_no_leaky_routine_is_cleared_and_no_safe_one_blamed(name, level):
    found = check_timing(own := routine(name, level), threat_of(name))
    assert found.verdict == ("leaks" if is_meant_to_leak(own, found) else "safe"), found


@settings(max_examples=6)
@given(st.tuples(*[WORDS] * 5), st.tuples(*[st.booleans()] * 5))
def test_an_instruction_means_the_same_on_unknowns_as_on_numbers(words, unknown):
    numbers = dict(zip((rows.rs1, rows.rs2, rows.rs3, rows.imm, rows.loaded), words)) | {rows.pc: 64, rows.next_pc: 68}
    terms = numbers | {own: Term(bits_of(numbers[own]), False) for own, hidden in zip(numbers, unknown) if hidden}
    operations = {row.operation.name: row.operation for row in instruction_table(chip("cv32e40p").core)}.values()
    for expr in (
        expr for own in operations for expr in (own.result, own.condition, own.extra_cycles) if expr is not None
    ):
        assert z3.simplify(bits_of(computed(expr, terms))).as_long() == computed(expr, numbers), expr


@pytest.fixture
def checked(tmp_path):
    def check(source, secrets=("key",), target="plain", level="2", **threat):
        (path := tmp_path / "own.c").write_text(source)
        build = Build(chip(target), level)
        return check_timing(Routine(Binary(build.elf([path], "f"), "f"), build.chip, {}), Threat(secrets, **threat))

    return check


SUMMING = "int f(const char *key, int n) { int d = 0; for (int i = 0; i < n; i++) d |= key[i]; return d; }"
COUNTING = "int f(int key, unsigned n) { while (n > 1) n = n & 1 ? 3 * n + 1 : n / 2, key *= 3; return key; }"
OPTIONAL = "volatile int sink; void f(int key, char *blind) { if (blind) *blind = 0; else if (key) sink = 1; }"
ORDERED = "volatile int sink; void f(int key, char *a, char *b) { if (a > b && sink && key) sink = 1; }"
FIXED_LOOP = """volatile int sink; void f(const char *text, int n, int key) { if (!n) return;
 for (int i = 0; i < 5; i++) if (text[i]) sink = i;
 if (key & 1) sink = 7; }"""
TRAPPING = 'int f(int key, int n) { if (n) __asm__ volatile("ebreak"); return key; }'
IN_RAM = """__attribute__((section(".ramfunc"), noinline)) int g(int k) { return k ^ 5; }
int f(int key) { return g(key) + 1; }"""
UART = """#define UART ((volatile unsigned char *)0x10000000)
volatile int sink; void f(const char *key) {{
  for (int i = 0; i < 6; i++) {{ while (!(UART[5] & 32)); UART[0] = key[i]; }}
  {} }}"""
POLLED = {"loops": 2, "devices": [range(0x1000_0000, 0x1000_0004), range(0x1000_0005, 0x1000_0006)]}
MARKED = """int f(char *pin) {{ EW_SECRET(pin, 2); int same = pin[0] == 7; {}
 if (same) return *(volatile char *)(pin + 9); return 0; }}"""


@pytest.mark.parametrize(
    ("source", "options", "verdict", "words"),
    [
        (SUMMING, {"ranges": {"n": (0, 20)}}, "safe", "n is from 0 to 20"),
        (SUMMING, {"loops": 9}, "safe", "the loop at own.c:1 turns at most 9 times"),
        (OPTIONAL, {}, "leaks", "with blind NULL"),
        (ORDERED, {}, "leaks", "in falling order"),
        (FIXED_LOOP, {"loops": 2, "level": "0"}, "leaks", "own.c:3: a branch"),
        (TRAPPING, {}, "safe", "`ebreak` at own.c:1 ends the run"),
        (IN_RAM, {}, "safe", ""),
        (UART.format(""), POLLED, "safe", "a device has only the secrets"),
        (UART.format(""), {"loops": 2}, "unknown", "0x10000005 lies in no variable"),
        (UART.format("if (UART[5] == 77 && key[0]) sink = 1;"), POLLED, "leaks", "own.c:4: a branch"),
        (UART.format("if (UART[1]) sink = 1;"), POLLED, "leaks", "own.c:4: a branch"),
        (UART.format("EW_PUBLIC((char *)UART, 1); if (key[5]) sink = 1;"), POLLED, "leaks", "own.c:4: a branch"),
        (UART.format("*(const char *volatile *)UART = key;"), POLLED, "unknown", "given an address"),
        (UART.format("sink = *(char *)((unsigned)key | 1u << 31);"), POLLED, "unknown", "lies in no variable"),
        ("volatile int sink; void f(int key) { if (key == -6) sink = 1; }", {}, "leaks", "key=-6"),
        pytest.param(SUMMING, {}, "unknown", "give buffers their --size", marks=pytest.mark.slow),
        (COUNTING, {"seconds": 0.3}, "unknown", "raise --timeout"),
        ("int g(int); int f(int key) { return g(key) + 1; }", {}, "unknown", "calls g, which has no body"),
        ("int f(int key, int (*g)(int)) { return g(key) + 1; }", {}, "unknown", "does not have"),
        ("int f(int key, const char *t, int n) { return t[n] ^ key; }", {}, "unknown", "may leave t, of 256 bytes"),
        ("char key[4], t[256];\nint f(void) {\n  return t[key[2] & 255];\n}", {}, "leaks", "own.c:3: an address"),
        (MARKED.format(""), {"secrets": ()}, "leaks", "EW_SECRET 0="),
        (MARKED.format("EW_PUBLIC(&same, sizeof same);"), {"secrets": ()}, "safe", ""),
        ("int f(int key, int a) { return a / key; }", {"target": "rv32imc"}, "safe", ""),
        (
            "int f(int a,int b,int c,int d,int e,int g,int h,long long key) { return a / (int)(key >> 32); }",
            {},
            "leaks",
            "time",
        ),
        pytest.param(
            "float f(float key) { return key * 3; }", {}, "leaks", "own.c:1, in __mulsf3", marks=pytest.mark.slow
        ),
        pytest.param(
            "float f(float key) { return key * 3; }", {"target": "rv32imfc"}, "safe", "", marks=pytest.mark.slow
        ),
    ],
)
def test_a_verdict_and_its_reason(checked, source, options, verdict, words):
    assert (found := checked(source, **options)).verdict == verdict and words in str(found), found


def test_polls_inside_another_loop_are_proved_in_gcc_s_code_too(tmp_path):
    (tmp_path / "own.c").write_text(UART.format('for (const char *s = "DENIED"; *s; UART[0] = *s++) while (!UART[5]);'))
    options = "--function", "f", "--secret", "key", "--loops", 3, "--device", "0x10000000", "--device", "0x10000005"
    compiler = f"{tool('riscv64-unknown-elf-gcc')} -march=rv32imc"
    assert "is safe" in cli("firmware", "timing", tmp_path / "own.c", *options, "--cc", compiler).stdout


def test_macros_reach_assembly_too(tmp_path):
    (core := tmp_path / "core.S").write_text(".globl g\ng:\n#ifdef FAST\nbeqz a0, 1f\nnop\n#endif\n1: ret\n")
    (own := tmp_path / "own.c").write_text("int g(int); int f(int key) { return g(key); }")
    build = Build(chip("plain"), options=("-DFAST",))
    assert check_timing(Routine(Binary(build.elf([own, core], "f"), "f"), build.chip, {}), Threat(["key"])).leaks


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("int f(int key) { return key +; }", {}, r"own.c:1:30: error: expected expression"),
        ('int f(int key) { return sizeof "no space left" }', {}, "error: expected ';'"),
        ("static int f(int key) { return key; } int g(void) { return f(1); }", {}, "no function 'f' .*there are g"),
        ("int f(int pin) { return pin; }", {}, "neither a parameter of f .*its parameters are pin"),
        ("int f(int *l) { return *l; }", {"secrets": ["l->pin"]}, r"EW_SECRET\(l->pin, BYTES\)"),
        ("int f(int pin) { return pin; }", {"secrets": ()}, "nothing is secret"),
        ("int f(char key) { return key; }", {"ranges": {"key": (0, 999)}}, "within what its type holds"),
    ],
)
def test_bad_input_is_refused(checked, source, options, message):
    with pytest.raises(InputError, match=message):
        checked(source, **options)


def test_the_command_gives_the_line_and_two_secrets(tmp_path):
    (tmp_path / "size.h").write_text("#define DIGITS 4\n")
    (tmp_path / "a pin.c").write_bytes(
        b"\xef\xbb\xbf#include <size.h>\r\nint same(const char *pin, const char *guess) {\r\n"
        b"  for (int i = 0; i < DIGITS; i++)\r\n"
        b"    if (pin[i] != guess[i]) return 0;\r\n  return 1;\r\n}\r\n"
    )
    options = "--function", "same", "--secret", "pin", "-I", ".", "-O", "s", "--json"
    (leak, *_) = json.loads(cli("firmware", "timing", "a pin.c", *options, cwd=tmp_path, expect=1).stdout)["leaks"]
    first, second = leak["runs"]
    assert leak["place"] == "a pin.c:4" and first["cycles"] != second["cycles"]
    assert first["inputs"]["guess"] == second["inputs"]["guess"] and first["inputs"]["pin"] != second["inputs"]["pin"]
