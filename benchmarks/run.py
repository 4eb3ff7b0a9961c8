"""Rewrites the manual's tables and chart: python benchmarks/run.py FOLDER_OF_MODELS [PAGE or SECTION ...]"""

import sys
from pathlib import Path

import trading
from applications import denoising, road_signs, sirens
from areas import areas
from caches import caches
from chart import draw
from chips import behaviours, chips, denoiser, hybrids
from compiling import compiling
from following import lanes
from host import LARGER, host
from mappers import zigzag_estimates, zigzag_schedules
from marks import watermarks
from offloads import offloads
from predictions import predictions, published
from proving import faults, proofs, rtl
from quantising import int8
from scaling import scaling
from secrets_kept import hardening, masking, verdicts
from silicon import cosimulation, exploring
from simulated import cores, memory, options, systems
from tables import tiny_models
from worst_case import bounds

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {
    "benchmarks": (cores, memory, options, systems, offloads, bounds, caches, host, compiling, scaling),
    "families": (chips, hybrids, denoiser, behaviours),
    "proofs": (proofs, faults, rtl),
    "hardware": (cosimulation, areas, exploring),
    "firmware": (verdicts, hardening, masking),
    "examples": (denoising, sirens, road_signs),
    "watermarks": (watermarks,),
    "offloading": (published, predictions),
    "export": (zigzag_estimates, zigzag_schedules),
    "accuracy-benchmarks": (int8, *trading.SECTIONS, lanes),
}
SECTIONS = {section.__name__: (page, section) for page, sections in PAGES.items() for section in sections}


def fill(name: str, tables: str) -> None:
    page = DOCS / f"{SECTIONS[name][0]}.md"
    before, start, rest = page.read_text("utf-8").partition(f"<!-- {name} -->\n")
    page.write_text(f"{before}{start}\n{tables}\n\n{rest[rest.index('<!-- end -->') :]}", "utf-8")


def main(folder: Path, names: list[str]) -> None:
    wanted = [*tiny_models(folder), *tiny_models(folder, "f32"), *(folder / n for n in ("sww_int8.tflite", *LARGER))]
    if missing := [path.name for path in wanted if not path.exists()]:
        sys.exit(f"{folder} lacks {', '.join(missing)}: docs/benchmarks.md says where they come from")
    for name, (page, section) in SECTIONS.items():
        if name in names or page in names:
            print(tables := "\n\n".join(map(str, section(folder))), end="\n\n", flush=True)
            fill(name, tables)
    draw((DOCS / "benchmarks.md").read_text("utf-8"), DOCS / "benchmarks.svg")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not {*PAGES, *SECTIONS} >= set(sys.argv[2:]):
        sys.exit(f"{__doc__}\nThe pages are {', '.join(PAGES)}. The sections are {', '.join(SECTIONS)}.")
    main(Path(sys.argv[1]), sys.argv[2:] or ["benchmarks"])
