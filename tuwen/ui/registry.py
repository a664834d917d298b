"""The models under a folder, by name. A visitor can choose among these and open no other."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from tuwen.errors import UserError, require, require_choice
from tuwen.storage.files import Json, read_json
from tuwen.storage.loading import load_model, loader_of
from tuwen.storage.model_folder import (
    DESCRIPTION,
    PRETRAINED_LOADERS,
    SHIPPED_MODELS,
    describe_model,
    find_model,
)
from tuwen.storage.model_hub import is_repository_id
from tuwen.storytelling.vlm.sharing import as_storyteller

KINDS, KEPT_IN_MEMORY = ("captioner", "storyteller", "painter"), 4


class ModelRegistry:
    """With no `root`, it has the models under runs/ and those that come with tuwen.

    `more` are further models, as `tuwen.load` takes them.
    """

    def __init__(
        self, root: Path | None = None, device: str = "auto", more: Sequence[str] = ()
    ) -> None:
        self.folders: dict[str, dict[str, Path | str]] = {kind: {} for kind in KINDS}
        self._describe = cache(describe_model)  # which may ask the hub
        for name, folder in () if root else SHIPPED_MODELS.items():
            self.folders[read_json(folder / DESCRIPTION)["kind"]][name] = folder
        root = (root or Path("runs")).expanduser().resolve()
        found = {file.parent for file in root.rglob(DESCRIPTION)}
        for folder in sorted(each for each in found if found.isdisjoint(each.parents)):
            run = folder.parent if folder.name == "model" else folder
            name = run.relative_to(root).as_posix() if root in run.parents else run.name
            with suppress(UserError, KeyError, TypeError):  # another program's model.json
                self.folders[loader_of(read_json(folder / DESCRIPTION)).kind][name] = folder
        for model in more:
            name = model if is_repository_id(model) else Path(model).resolve().name
            for kind in _kinds(*self._describe(model)):
                offered = self.folders[kind]
                offered[model if name in offered else name] = model  # every run has a model/
        require(
            any(self.folders.values()),
            f"{root} holds no model. Give the folder of your runs, or none to try tuwen's own.",
        )
        self._load = lru_cache(KEPT_IN_MEMORY)(lambda model, version: load_model(model, device))

    def describe(self, kind: str, name: str) -> tuple[Path, Json]:
        return self._describe(self.folders[kind][name])

    def takes_prompt(self, kind: str, name: str) -> bool:
        return self.describe(kind, name)[1].get("loader") in PRETRAINED_LOADERS.values()

    def open(self, kind: str, name: str, prompt: str = "") -> Any:
        """The `prompt` is for a model that takes one, and an empty one keeps the model's own."""
        require_choice("The model", name, self.folders[kind])
        model = self.folders[kind][name]
        loaded = self._load(model, None if is_repository_id(model) else _version(find_model(model)))
        if kind == "storyteller" and self.describe(kind, name)[1]["kind"] == "captioner":
            loaded = as_storyteller(loaded)
        is_prompted = (prompt or "").strip() and self.takes_prompt(kind, name)
        return loaded.prompted(prompt.strip()) if is_prompted else loaded


def _kinds(folder: Path, about: Json) -> list[str]:
    """A captioner that transformers or peft stored may tell stories too."""
    kind = loader_of(about).kind
    is_general = kind == "captioner" and not (folder / DESCRIPTION).is_file()
    return [kind, "storyteller"] if is_general else [kind]


def _version(folder: Path) -> tuple[int, ...]:
    """It changes when a run exports into the folder again. The description is written last."""
    return tuple(file.stat().st_mtime_ns for file in sorted(folder.glob("[!.]*.json")))
