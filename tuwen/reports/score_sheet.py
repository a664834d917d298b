"""Scores and their protocol, as text for a terminal."""

from typing import Any


def score_sheet(scores: Any) -> str:
    protocol, baselines = dict(scores.protocol), getattr(scores, "baselines", {})
    absent = protocol.pop("absent")
    if "network" in protocol:  # imported here, since text is scored without torch
        from tuwen.metrics.distances import PICTURE_TITLES as known
    else:
        from tuwen.metrics.stories import ALL_TITLES as known

    style = "6.4g" if "network" in protocol else "6.2f"
    titles = {key: title for key, title in known.items() if key in absent or key in scores.values}
    lines = []
    for key, title in titles.items():
        figure = f"absent: {absent[key]}" if key in absent else format(scores.values[key], style)
        beside = "".join(f"  ({name} {of[key]:.4g})" for name, of in baselines.items() if key in of)
        lines.append(f"{title.ljust(max(map(len, titles.values())))} {figure}{beside}")
    return "\n".join([*lines, "", "Protocol", *(f"  {k}: {v}" for k, v in protocol.items())])
