"""Scores and their protocol, as text for a terminal."""

from typing import TYPE_CHECKING

from tuwen.metrics.scores import Scores
from tuwen.metrics.titles import TITLES, figure_style
from tuwen.reports.tables.formats import aligned

if TYPE_CHECKING:
    from tuwen.metrics.comparison import Comparison


def score_sheet(scores: Scores) -> str:
    protocol, baselines, values = dict(scores.protocol), scores.baselines, scores.values
    absent = protocol.pop("absent", {})
    keys = [key for key in TITLES | absent | values if key in absent | values]
    titles, lines = {key: TITLES.get(key, key) for key in keys}, []
    for key, title in titles.items():
        figure = (
            f"absent: {absent[key]}" if key in absent else f"{values[key]:6{figure_style(key)}}"
        )
        baseline = "".join(f"  ({name} {b[key]:.4g})" for name, b in baselines.items() if key in b)
        lines.append(f"{title.ljust(max(map(len, titles.values())))} {figure}{baseline}")
    for column, groups in scores.breakdowns.items():
        _, *shown = next(iter(groups.values()))
        rows = [
            [value, f"{own['photos']:,}", *(f"{own[key]:.2f}" for key in shown)]
            for value, own in groups.items()
        ]
        lines += ["", aligned([[column, "photos", *(TITLES[key] for key in shown)], *rows])]
    return _with_protocol(lines, protocol)


def comparison_sheet(comparison: "Comparison") -> str:
    rows = [["", "A", "B", "B - A", "95% interval", "p"]]
    for key, found in comparison.differences.items():
        scores = [f"{found.a:.2f}", f"{found.b:.2f}", f"{found.difference:+.2f}"]
        interval = f"{found.low:+.2f} to {found.high:+.2f}"
        rows.append([TITLES[key], *scores, interval, f"{found.p:.4f}"])
    lines = [aligned(rows)]
    for system, photos in {"A": comparison.favour_a, "B": comparison.favour_b}.items():
        lines += ["", f"Where {system}'s CIDEr leads most"] if photos else []
        lines += ["  {image} (+{lead:.0f})\n    A: {a}\n    B: {b}".format(**p) for p in photos]
    return _with_protocol(lines, comparison.protocol)


def _with_protocol(lines: list[str], protocol: dict[str, object]) -> str:
    return "\n".join([*lines, "", "Protocol", *(f"  {k}: {v}" for k, v in protocol.items())])
