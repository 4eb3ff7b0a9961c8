"""`firmware trim`. Each trimmed program is run beside the plain one, built by the system's compiler and C library."""

import json
import platform
import random
import re
import shlex
import shutil
import subprocess

import pytest

pytest.importorskip("llvmlite")

import edgewright as ew
from edgewright.errors import InputError
from edgewright.firmware.trimming.fixing import Fixed
from edgewright.firmware.trimming.making import Maker
from edgewright.firmware.trimming.trim import trim
from support.compiled import cli

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("ctype", "getopt", "setjmp", "stdio", "stdlib", "string"))
needs_gcc = pytest.mark.skipif(not shutil.which("gcc") or platform.system() != "Linux", reason="needs GCC on Linux")


def written(folder, source):
    (path := folder / "program.c").write_text(HEADERS + source)
    return path


def outcome(program, *arguments, **options):
    done = subprocess.run([program, *arguments], capture_output=True, timeout=20, **options)
    return done.returncode, done.stdout


def both(path, fixed, *flags):
    found = trim(Maker(ew.target("host"), flags), [path], fixed, (), False, 120)
    path.with_name("trimmed.o").write_bytes(found.content)
    for name, source in ("plain", path), ("trimmed", path.with_name("trimmed.o")):
        subprocess.run(["gcc", "-w", "-no-pie", *flags, source, "-o", path.with_name(name)], check=True)
    return found, path.with_name("plain"), path.with_name("trimmed")


FILTER = r"""
static int verbose, width = 1;
static char mode[16] = "copy";
static void explain(void) { puts("a long story"); }
static int upper(int c) { return toupper(c); }
static int rotated(int c) { return isalpha(c) ? (c & ~31) + (c % 32 + 12) % 26 + 1 : c; }
static void configure(const char *name) {
  char line[64];
  FILE *file = fopen(name, "r");
  while (file && fgets(line, sizeof line, file)) {
    char *key = strtok(line, " =\r\n"), *value = strtok(NULL, " =\r\n");
    if (!key || *key == '#') continue;
    if (!strcmp(key, "mode")) strncpy(mode, value, sizeof mode - 1);
    else if (!strcmp(key, "width")) width = atoi(value);
  }
  if (file) fclose(file);
}
int main(int argc, char **argv) {
  for (int option; (option = getopt(argc, argv, "hf:")) != -1;)
    if (option == 'f') configure(optarg);
    else return explain(), 2;
  int (*change)(int) = !strcmp(mode, "upper") ? upper : !strcmp(mode, "rotate") ? rotated : NULL, count = 0;
  if (verbose || getenv("STORY")) explain();
  for (int c; (c = getchar()) != EOF && c != *argv[optind]; count++) printf("%*c", width, change ? change(c) : c);
  return count % 7;
}
"""


@needs_gcc
def test_what_arguments_a_file_and_the_environment_rule_out_is_gone(tmp_path):
    (tmp_path / "own.conf").write_bytes(content := b"# by hand\r\nmode = rotate\r\n\r\nwidth = 3")
    fixed = Fixed(["filter", "-f", "own.conf", "_"], {"own.conf": content}, environment={"STORY": None})
    found, plain, trimmed = both(written(tmp_path, FILTER), fixed)
    assert {"explain", "upper"} <= set(found.dead) and not found.free_environment and not found.only_fails
    assert not re.search(b"a long story|fopen|getopt|strtok|by hand", found.content)
    for stop, text in (".", b"Hello, zoo. Bye"), ("z", b"a\0\xff z"), ("x", b""):
        assert outcome(trimmed, stop, input=text) == outcome(plain, "-f", "own.conf", stop, input=text, cwd=tmp_path)
    assert [outcome(trimmed, *wrong, input=b"")[0] for wrong in ([], ["-h"], ["a", "b"])] == [2, 2, 2]


def test_a_command_that_the_program_refuses_is_noticed(tmp_path):
    assert trim(
        Maker(ew.target("host")), [written(tmp_path, FILTER)], Fixed(["filter", "-q", "_"]), (), False, 120
    ).only_fails


@needs_gcc
def test_what_is_still_read_from_the_environment_is_named(tmp_path):
    (tmp_path / "own.conf").write_bytes(b"")
    found, _, _ = both(written(tmp_path, FILTER), Fixed(["filter", "-f", "own.conf", "_"], {"own.conf": b""}))
    assert found.free_environment == ["STORY"] and "--env" in str(found) and "explain" not in found.dead


OPTIONS = r"""
int main(int argc, char **argv) {
  static int flag;
  static const struct option LONG[] = {{"size", 1, 0, 's'}, {"sign", 2, 0, 'o'}, {"flag", 0, &flag, 9}, {0}};
  opterr = 0;
  for (int option; (option = getopt_long(argc, argv, "abs:o::", LONG, NULL)) != -1;)
    printf("%d %s %d\n", option, option && strchr("so", option) && optarg ? optarg : "-", flag);
  while (optind < argc) puts(argv[optind++]);
}
"""
TEXTS = r"""
int main(int argc, char **argv) {
  for (int n = 1; n < argc; n++) {
    char *end, word[40] = "", copy[24];
    int a = -1, b = -1, read = sscanf(argv[n], "%d,%x %7s", &a, &b, word);
    long number = strtol(argv[n], &end, 0);
    int length = snprintf(copy, sizeof copy, "%5d|%-4.2s|%#x|%c", a, argv[n], b, 'a' + n);
    printf("%d %d %d %s %ld %d %s %d ", read, a, b, word, number, (int)(end - argv[n]), copy, length);
    printf("%zu %zu %d %g\n", strspn(argv[n], "0123 "), strcspn(argv[n], ",x"), !strstr(argv[n], "1,"), atof(argv[n]));
  }
}
"""
_FLAGS = (
    "-a",
    "-ab",
    "-s3",
    "-bs 4",
    "-o",
    "-o5",
    "-z",
    "--size=6",
    "--siz 7",
    "--si",
    "--sign",
    "--flag",
    "x",
    "--",
    "-",
)
_WORDS = "12,ff rest", " -0x1F,", "", "077,-1 longer than seven", "+3e2", "x", "  ", "1, 2", "2147483647,a", ".5"


@needs_gcc
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
@pytest.mark.parametrize("source", [OPTIONS, TEXTS], ids=["getopt", "texts"])
def test_library_calls_that_are_folded_give_what_the_c_library_does(source, seed, tmp_path):
    chance = random.Random(seed)
    words = " ".join(chance.sample(_FLAGS, 10)).split() if source is OPTIONS else chance.sample(_WORDS, 8)
    _, plain, trimmed = both(written(tmp_path, source), Fixed(["own", *words]))
    assert outcome(trimmed) == outcome(plain, *words)


LOOPS = r"""
static int table[8], calls;
static int skipping(const char *text, int limit) {
  int sum = 0;
  while (*text) {
    if (*text++ == ' ') continue;
    for (int n = 0; n < limit; n++) { if (n == 5) break; sum += table[n & 7]++ + *text; }
    if (sum > 900) continue;
    calls++;
  }
  return sum;
}
static int deep(int n) { return n < 2 ? calls++ : deep(n - 1) + deep(n - 2); }
static int order(const void *a, const void *b) { return calls++, *(const int *)b - *(const int *)a; }
int main(int argc, char **argv) {
  int free = atoi(argv[2]), known = skipping(argv[1], 3), *some = free & 1 ? &table[free & 6] : &known;
  *some += deep(free % 9) + skipping(argv[1], free);
  qsort(table, 8, sizeof *table, order);
  printf("%d %d %d %d\n", known, table[0], table[7], calls > 20);
}
"""


@needs_gcc
def test_what_free_input_may_change_is_not_taken_as_known(tmp_path):
    _, plain, trimmed = both(written(tmp_path, LOOPS), Fixed(["own", "a b  cd", "_"]))
    for free in "0", "1", "4", "7", "26":
        assert outcome(trimmed, free) == outcome(plain, "a b  cd", free)


HIDDEN_USES = r"""
#include <stdarg.h>
#include <stdint.h>
#include <unistd.h>
int two(void) { return 2; }
int other(void) __attribute__((weak, alias("two"))), first = 1, piped;
extern int second __attribute__((alias("first")));
int putchar(int c) { return fputc(c + 1, stdout); }
struct big { int *place; long a, b; };
static void set(int n, ...) { va_list rest; va_start(rest, n); *va_arg(rest, struct big).place = n; va_end(rest); }
int main(void) {
  int ends[2], *sent = &piped, *got, x = 1;
  intmax_t count = 0;
  pipe(ends), write(ends[1], &sent, sizeof sent), read(ends[0], &got, sizeof got);
  *got = 1, second = 2;
  set(7, (struct big){&x});
  printf("abc%jn", &count);
  printf("%d %d %d %d %d", other(), first, piped, x, (int)count);
  putchar('A'), printf("C");
}
"""


@needs_gcc
def test_aliases_pipes_variadic_structures_and_added_calls_are_seen(tmp_path):
    _, plain, trimmed = both(written(tmp_path, HIDDEN_USES), Fixed())
    assert outcome(trimmed) == outcome(plain) == (0, b"abc2 2 1 7 3BD")


def test_a_handler_that_only_a_vector_table_elsewhere_calls_is_kept(tmp_path):
    source = 'int seen;\nvoid EXTI0_IRQHandler(void) { seen = 1; }\nint main(void) { return seen && puts("TAMPER"); }'
    found = trim(Maker(ew.target("rv32imc")), [written(tmp_path, source)], Fixed(), (), False, 60)
    assert b"TAMPER" in found.content and not found.unused


SURROUNDINGS = r"""
#include <unistd.h>
static void show(const char *name) { puts(getenv(name) ? getenv(name) : "unset"); }
int main(void) {
  show("MODE"), show("DEBUG"), show("OTHER");
  return access("a.conf", R_OK) ? 0 : getc(fopen("a.conf", "r"));
}
"""


@needs_gcc
def test_what_is_fixed_holds_however_it_is_asked_for(tmp_path):
    fixed = Fixed(files={"a.conf": b"x"}, environment={"MODE": "fast", "DEBUG": None})
    _, _, trimmed = both(written(tmp_path, SURROUNDINGS), fixed)
    assert outcome(trimmed, env={"DEBUG": "yes", "OTHER": "free"}) == (ord("x"), b"fast\nunset\nfree\n")


@needs_gcc
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("csmith"), reason="needs Csmith")
@pytest.mark.parametrize("seed", range(60))
def test_random_programs_keep_their_checksums(seed, tmp_path):
    made = ["csmith", "-s", str(seed), "--max-funcs", "5", *["--no-volatiles"] * (seed % 2)]
    text = subprocess.check_output(made, cwd=tmp_path, text=True)
    for name in re.findall(r"(?m)^static u?int\d+_t (g_\d+) =", text)[: seed % 3]:
        text = text.replace("platform_main_begin();", f"platform_main_begin(); {name} ^= getchar() - 'a';")
    _, plain, trimmed = both(written(tmp_path, text), Fixed(["own"]), "-I/usr/include/csmith")
    try:
        wanted = subprocess.run(plain, input=b"aa", capture_output=True, timeout=2)
    except subprocess.TimeoutExpired:
        pytest.skip("the program does not end")
    assert outcome(trimmed, input=b"aa") == (0, wanted.stdout)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("qemu-riscv32"), reason="needs QEMU")
def test_the_command_links_a_program_for_rv32(tmp_path):
    options = shlex.split("--command 'filter _' --global mode=upper --global width=2 --json")
    found = json.loads(cli("firmware", "trim", written(tmp_path, FILTER), *options, "-o", tmp_path / "own").stdout)
    assert found["linked_bytes"] < found["original_linked_bytes"]
    assert outcome("qemu-riscv32", tmp_path / "own", ".", input=b"ab.c") == (2, b" A B")


@pytest.mark.parametrize(
    ("source", "fixed", "said"),
    [
        ("int main(void) { return }", Fixed(), r"program.c does not compile:(.|\n)*expected expression"),
        ("int other;", Fixed(), "there is no main"),
        ("jmp_buf b;\nint main(void) { return setjmp(b); }", Fixed(), r"program.c:8.*setjmp"),
        ("char c;\nint main(void) { return c; }", Fixed(variables={"c": "300"}), "c=300 must be a whole number of 8"),
        ("const int c = 3, *p = &c;\nint main(void) { return *p; }", Fixed(variables={"c": "7"}), "it is const"),
        ("int (*c)(void);\nint main(void) { return c(); }", Fixed(variables={"c": "0"}), "only NULL"),
        ("int main(void) { return 0; }\nvoid Reset_Handler(void) { main(); }", Fixed(), "leave the start-up code out"),
        ("_Bool c;\nint main(void) { return c; }", Fixed(variables={"c": "2"}), "true or false"),
        ('int main(void) { return remove("a"); }', Fixed(files={"a": b""}), "calls remove on a fixed file"),
        ('char *n[] = {"a", "b"};\nint main(int c) { fopen(n[c], "r"); }', Fixed(files={"a": b""}), "only sometimes"),
        ("int main(void) { return 0; }", Fixed(files={"a.conf": b""}), "--file a.conf: the program does not open"),
    ],
)
def test_what_cannot_be_trimmed_is_refused(source, fixed, said, tmp_path):
    with pytest.raises(InputError, match=said):
        trim(Maker(ew.target("rv32imc")), [written(tmp_path, source)], fixed, (), False, 60)
