"""How the page lists its models: the best for a newcomer first, each with what it knows."""

import re
from pathlib import Path
from typing import NamedTuple

from tuwen.storage.model_folder import SHIPPED_MODELS
from tuwen.ui.registry import ModelRegistry
from tuwen.ui.wording import wording

GENERALISTS = ("everyday", "zh", "narrator")


class Offer(NamedTuple):
    name: str
    label: str  # the name, and under it a line on the model
    takes_prompt: bool


def offers(registry: ModelRegistry, kind: str, language: str) -> list[Offer]:
    words, ranked = wording(language), []
    for name in registry.folders[kind]:
        folder, about = registry.describe(kind, name)
        is_shipped = folder == SHIPPED_MODELS.get(name)
        if is_shipped and f"about {name}" in words:
            line = words[f"about {name}"]
        elif dataset := _dataset(folder / "README.md"):
            line = words["trained on"].format(dataset=dataset)
        else:
            line = words["pretrained"] * ("base" in about)
        is_english = about.get("language") == "en" and "prompt_map" not in about
        label = f"{name}{words['english only'] * is_english}\n{line}".strip()
        rank = not is_shipped, about.get("language") != language, name not in GENERALISTS
        ranked.append((rank, Offer(name, label, registry.takes_prompt(kind, name))))
    return [offer for _, offer in sorted(ranked, key=lambda pair: pair[0])]


def _dataset(card: Path) -> str | None:
    """A model's folder names its dataset only in its card."""
    text = card.read_text("utf-8", "replace") if card.is_file() else ""
    found = re.search(r"trained with tuwen \S+ on `(.+?)`", text)
    return found[1] if found else None
