"""Rewrites the tables and the chart of docs/benchmarks.md: python benchmarks/run.py FOLDER_OF_MODELS [SECTION ...]"""

import sys
from pathlib import Path

from chart import draw
from compiling import compiling
from host import LARGER, host
from scaling import scaling
from simulated import cores, memory, options, systems
from tables import tiny_models

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
SECTIONS = {section.__name__: section for section in (cores, memory, options, systems, host, compiling, scaling)}


def main(folder: Path, names: list[str]) -> None:
    wanted = [*tiny_models(folder), *tiny_models(folder, "f32"), *(folder / n for n in ("sww_int8.tflite", *LARGER))]
    if missing := [path.name for path in wanted if not path.exists()]:
        sys.exit(f"{folder} lacks {', '.join(missing)}: docs/benchmarks.md says where they come from")
    for name in names:
        print(tables := "\n\n".join(map(str, SECTIONS[name](folder))), end="\n\n", flush=True)
        before, start, rest = PAGE.read_text("utf-8").partition(f"<!-- {name} -->\n")
        PAGE.write_text(f"{before}{start}\n{tables}\n\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
    draw(PAGE.read_text("utf-8"), PAGE.with_suffix(".svg"))


if __name__ == "__main__":
    if len(sys.argv) < 2 or not SECTIONS.keys() >= set(sys.argv[2:]):
        sys.exit(f"{__doc__}\nThe sections are {', '.join(SECTIONS)}.")
    main(Path(sys.argv[1]), sys.argv[2:] or list(SECTIONS))
