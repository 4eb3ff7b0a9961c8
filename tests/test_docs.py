"""The manual's examples run, its links lead somewhere, and its lists of operators are the code's."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import edgewright as ew
import edgewright.describe
import edgewright.kernels
import edgewright.rules
from support.compiled import DIGITS, cli
from support.trained import digits

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
QUICK = "README", "usage", "library"  # the other pages' examples take minutes in all
EXAMPLES = [
    pytest.param(
        page,
        language,
        text,
        id=f"{page.stem}-{language}",
        marks=[pytest.mark.slow] * (page.stem not in QUICK),
    )
    for page in PAGES
    if page != TUTORIAL
    for language, text in re.findall(r"```(python|console|c)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]
STEPS = [
    pytest.param(step, marks=[pytest.mark.slow] * (step[0] != "3"))
    for step in re.split(r"\n## ", TUTORIAL.read_text("utf-8"))[1:]
]


@pytest.mark.parametrize(("page", "language", "text"), EXAMPLES)
def test_an_example_runs(tmp_path, page, language, text):
    for name, content in re.findall(r"```\w+ ([\w.]+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        (tmp_path / name).write_text(content, "utf-8")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if "build/float.onnx" in text:
        shutil.copytree(digits().folder / "build", tmp_path / "build")
    if language == "python":
        subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", text], cwd=tmp_path, check=True)
    elif language == "console":
        for line in text.splitlines():
            assert cli(*shlex.split(line.removeprefix("$ edgewright ")), cwd=tmp_path).stdout
    elif shutil.which("gcc") is None:
        pytest.skip("needs gcc")
    else:
        ew.compile(DIGITS, "c").save(tmp_path)
        (tmp_path / "main.c").write_text(text)
        subprocess.run(["gcc", "-Wall", "-Werror", "main.c", "model.c", "model_weights.c"], cwd=tmp_path, check=True)
        subprocess.run([tmp_path / "a.out"], check=True)


@pytest.mark.parametrize("step", STEPS, ids=lambda text: text[0])
def test_a_step_of_the_tutorial_puts_the_network_on_the_new_engine(tmp_path, step):
    pytest.importorskip("onnxruntime")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for description in re.findall(r"```python my_chip.py\n(.*?)```", step, re.DOTALL):
        (tmp_path / "my_chip.py").write_text(description)
    for line in re.findall(r"^\$ edgewright (.*)", step, re.MULTILINE):
        printed = cli(*shlex.split(line), cwd=tmp_path).stdout
        assert not line.startswith("run") or re.search(r" engine +[\d,]+ ", printed)


def test_each_walk_through_is_short_and_asserts_its_gain():
    programs = re.findall(r"```python\n(.*?)```", (ROOT / "docs/walkthroughs.md").read_text("utf-8"), re.DOTALL)
    assert len(programs) == 3 and all(text.count("\n") < 30 and "assert before.cycles" in text for text in programs)


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_architecture_draws_the_import_layers():
    layers = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"][0][
        "layers"
    ]
    rows = re.findall(
        r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8").split("## Packages")[1], re.M
    )
    assert [set(re.findall(r"`(\w+)", row)) for row in rows] == [set(layer.split(" | ")) for layer in layers]


def test_the_example_chip_is_shown_as_it_is():
    code = (ROOT / "examples/dot_product_chip.py").read_text("utf-8").partition('"""\n\n')[2]
    assert code and code in (ROOT / "docs/descriptions.md").read_text("utf-8")


def test_the_list_of_operators_is_current():
    def ours(page):  # what ONNX defines changes with its version
        return [part for part in page.split("\n\n") if not part.startswith(("**Through their", "**Not supported"))]

    printed = runpy.run_path(str(ROOT / "docs/list_operators.py"))["page"]()
    assert ours(printed) == ours((ROOT / "docs/operators.md").read_text("utf-8"))


@pytest.mark.parametrize(
    ("module", "page"),
    [(edgewright.describe, "descriptions"), (edgewright.kernels, "custom-operators"), (edgewright.rules, "rules")],
)
def test_every_public_word_is_in_the_manual(module, page):
    assert set(module.__all__) <= set(re.findall(r"\w+", (ROOT / f"docs/{page}.md").read_text("utf-8")))


def test_every_json_key_is_in_the_manual(tmp_path):
    pytest.importorskip("onnxruntime")
    report = json.loads(cli("check", DIGITS, "--json").stdout)
    keys = {*report, *report["outputs"][0], *json.loads(cli("compile", DIGITS, "-o", tmp_path, "--json").stdout)}
    assert keys - set(re.findall(r"`(\w+)`", (ROOT / "docs/usage.md").read_text("utf-8"))) == set()


def test_every_function_of_the_library_is_in_the_manual(tmp_path):
    ew.compile(DIGITS, "c").save(tmp_path)
    functions = re.findall(r"^\w+ (model_\w+)\(", (tmp_path / "model.h").read_text("utf-8"), re.MULTILINE)
    assert functions and all(name in (ROOT / "docs/library.md").read_text("utf-8") for name in functions)


def test_a_field_that_is_too_narrow_for_the_zero_point_is_named(tmp_path):
    description = re.findall(r"```python my_chip.py\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL)[2]
    description = description.replace("bits: u(5),", "bits: u(5), zero: u(4),")
    (path := tmp_path / "narrow.py").write_text(description.replace("value >> bits", "(value >> bits) + zero"))
    refused = ew.compile(DIGITS, path, rounding="hardware").profile().layers[2].refused
    assert any("its field zero holds 0 to 15, and the layer needs -128" in reason for reason in refused)
