"""Choosing one set of a pipeline's weights. A repository often has them in four or more forms."""

import glob
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import huggingface_hub as hub

from tuwen.errors import UserError, listing
from tuwen.storage.model_hub import announce_files

_WEIGHT_FILE = re.compile(
    r"(?:diffusion_pytorch_model|pytorch_model|model)(?:\.safetensors|\.(?P<variant>\w+))?"
    r"(?P<shard>-\d+-of-\d+)?\.(?P<format>safetensors|bin)"
)
_SMALL_FILES = (".json", ".txt", ".model", ".jinja", ".tiktoken")
# diffusers' variants, best first. None is the set whose names have no variant.
VARIANTS = {
    "float32": (None, "bf16", "fp16"),
    "bfloat16": ("bf16", None, "fp16"),
    "float16": ("fp16", None, "bf16"),
}


class Weights(NamedTuple):
    files: list[str]  # from the pipeline's folder, with the configs and tokenisers
    variant: str | None
    has_pickles: bool


def choose_weights(files: Collection[str], components: Collection[str], precision: str) -> Weights:
    """Safetensors before pickles, and then the variant that suits the precision.

    As in diffusers, a component that lacks the variant has its plain weights.
    """
    paths = [path for path in map(PurePosixPath, files) if path.parts[0] in components]
    weighted = {path.parent for path in paths if _WEIGHT_FILE.fullmatch(path.name)}
    for formats in (["safetensors"], ["safetensors", "bin"]):
        for variant in VARIANTS[precision]:
            sets = [_set_of(part, paths, variant, formats) for part in weighted]
            if all(sets):
                chosen = [path for each in sets for path in each]
                sharded = {path.parent for path in chosen if "-of-" in path.name}
                small = [
                    path
                    for path in paths
                    if path.suffix in _SMALL_FILES
                    and (".index." not in path.name or path.parent in sharded)
                ]
                is_used = any(f".{variant}" in path.name for path in chosen)
                has_pickles = any(path.suffix == ".bin" for path in chosen)
                names = sorted(map(str, [*chosen, *small]))
                return Weights(names, variant if is_used else None, has_pickles)
    found = sorted(str(path) for path in paths if _WEIGHT_FILE.fullmatch(path.name))
    raise UserError(
        f"These weights hold no whole set that is plain, fp16 or bf16:\n{listing(found)}\nOpen "
        "the pipeline with diffusers, call save_pretrained, and give that folder."
    )


def _set_of(
    component: PurePosixPath, paths: list[PurePosixPath], variant: str | None, formats: list[str]
) -> list[PurePosixPath]:
    """Its one file or, if it has none, its shards."""
    sets: dict[tuple[str | None, str, bool], list[PurePosixPath]] = {}
    for path in paths:
        if path.parent == component and (match := _WEIGHT_FILE.fullmatch(path.name)):
            key = match["variant"], match["format"], bool(match["shard"])
            sets.setdefault(key, []).append(path)
    own = variant if any(key[0] == variant for key in sets) else None
    keys = ((own, format, is_sharded) for format in formats for is_sharded in (False, True))
    return next((sets[key] for key in keys if key in sets), [])


def local_files(folder: Path, components: Collection[str]) -> list[str]:
    found = (path for name in components for path in (folder / name).rglob("*"))
    return [path.relative_to(folder).as_posix() for path in found if path.is_file()]


def remote_sizes(repository: str, commit: str) -> dict[str, int] | None:
    """The bytes of each file. None if the hub is out of reach, when the cache may do."""
    try:
        tree = hub.list_repo_tree(repository, revision=commit, recursive=True)
        return {each.path: each.size for each in tree if hasattr(each, "size")}
    except Exception:  # the hub and its HTTP client raise many types
        return None


def download(repository: str, folder: Path, sizes: dict[str, int]) -> None:
    """Into the cache's `folder`, which is named by the commit."""
    if missing := [name for name in sizes if not (folder / name).is_file()]:
        announce_files(repository, [sizes[name] for name in missing])
        patterns = [glob.escape(name) for name in missing]
        hub.snapshot_download(repository, revision=folder.name, allow_patterns=patterns)
