"""The page's chart, drawn from the page's own tables, so that the two cannot disagree."""

from pathlib import Path

import matplotlib.pyplot as plt

# A panel's title, the start of its table's title, the start of its row's, and whether the row has the inverse ratio.
PANELS = [
    (
        "rv32imc: times fewer instructions\nthan the best library (simulated)",
        "`rv32imc`, sim",
        "Times fewer than",
        False,
    ),
    (
        "cv32e40p: times fewer instructions\nthan it on RV32IMC (simulated)",
        "`cv32e40p`, sim",
        "Times fewer than",
        False,
    ),
    ("Least RAM: times less than\nTensorFlow Lite Micro's arena", "`rv32imc` with options", "Of TensorFlow", True),
    ("host, int8: times as fast\nas LiteRT (measured)", "`host`, int8", "Times as fast", False),
    ("host, float: times as fast\nas LiteRT (measured)", "`host`, f32", "Times as fast", False),
    ("host: times as fast as\nits own runtime (measured)", "`host`, larger", "Times as fast", False),
]


def ratios(page: str, title: str, row: str) -> dict[str, float]:
    """From the last such row of the first such table."""
    table = next(block for block in page.split("\n\n") if block.startswith(f"| {title}"))
    head, _, *rows = ([cell.strip(" *") for cell in line.split("|")[1:-2]] for line in table.splitlines())
    return dict(zip(head[1:], map(float, [cells for cells in rows if cells[0].startswith(row)][-1][1:])))


def draw(page: str, path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, panels = plt.subplots(2, 3, figsize=(10, 5), layout="constrained")
    for panel, (title, table, row, inverse) in zip(panels.flat, PANELS):
        found = {name: 1 / value if inverse else value for name, value in ratios(page, table, row).items()}
        panel.bar_label(panel.barh(list(found), list(found.values()), 0.65, color="#2a6f97"), fmt="%.1f", padding=3)
        panel.axvline(1, color="#d1495b", linewidth=1.2)
        panel.set_title(title, loc="left", fontsize=9.5)
        panel.set(xticks=[1], xticklabels=["the peer"], xlim=(0, 1.15 * max(found.values())))
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(length=0)
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
