"""The models under a folder, by name. A visitor can choose among these and open no other."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from tuwen.errors import UserError, require, require_choice
from tuwen.files import read_json
from tuwen.pipelines.model_folder import DESCRIPTION
from tuwen.pipelines.storage import COMMANDS, load_model

KEPT_IN_MEMORY = 4


class Shelf:
    def __init__(self, root: Path, device: str = "auto") -> None:
        self.device, root = device, root.expanduser().resolve()
        self.folders: dict[str, dict[str, Path]] = {kind: {} for kind in COMMANDS}
        found = {file.parent for file in root.rglob(DESCRIPTION)}
        for folder in sorted(each for each in found if found.isdisjoint(each.parents)):
            run = folder.parent if folder.name == "model" else folder
            name = run.relative_to(root).as_posix() if root in run.parents else run.name
            with suppress(UserError, KeyError, TypeError):  # another program's model.json
                kind = read_json(folder / DESCRIPTION)["kind"]
                self.folders["captioner" if kind == "ensemble" else kind][name] = folder
        require(
            any(self.folders.values()),
            f"{root} holds no model. Give the folder of your runs, or first run `tuwen train`.",
        )
        self._load = lru_cache(KEPT_IN_MEMORY)(load_model)

    def open(self, kind: str, name: str) -> Any:
        require_choice("The model", name, self.folders[kind])
        return self._load(self.folders[kind][name], self.device)
