"""Models that are kept on the Hugging Face hub: tuwen's own folders, and transformers'."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub as hub  # which imports its parts on first use

from tuwen.console import note
from tuwen.errors import UserError, first_line
from tuwen.storage.hub import hub_remedy

TRANSFORMERS_CONFIG, DIFFUSERS_INDEX = "config.json", "model_index.json"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"  # peft's
_STORED_FILES = ["*.json", "*.safetensors"]
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]  # transformers runs no code from either
_UNSHARDED = [pattern.replace("*", "") for pattern in _WEIGHTS]
# Called with the repository and its megabytes, so that the web page can announce a download.
download_listener = ContextVar[Callable[[str, int], object] | None]("listener", default=None)


def is_repository_id(given: object) -> bool:
    """Text like `owner/name`, unless `owner` is a folder here and so a run's name was mistyped."""
    parts = isinstance(given, str) and re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*", given, re.ASCII)
    return not Path(parts[1]).exists() if parts else False


def download_model(repository: str, marker: str) -> Path:
    """`marker` comes first, so that another program's weights are never downloaded.

    Of a transformers or diffusers model, the folder has only its config so far.
    """
    from huggingface_hub.errors import EntryNotFoundError

    note(f"{repository} is not a folder here, so it is taken from the Hugging Face hub.")
    patterns = {marker: _STORED_FILES, ADAPTER_CONFIG: [ADAPTER_WEIGHTS, *_SMALL_FILES]}
    try:
        for name, wanted in patterns.items():
            try:
                commit = download_file(repository, name).parent.name
            except EntryNotFoundError:  # on the hub or, offline, in the cache
                continue
            return Path(hub.snapshot_download(repository, revision=commit, allow_patterns=wanted))
        with suppress(EntryNotFoundError):  # first, since a pipeline may have a config.json too
            return download_file(repository, DIFFUSERS_INDEX).parent
        return download_file(repository, TRANSFORMERS_CONFIG).parent
    except Exception as error:  # the hub and its HTTP client raise many types
        cause = hub_remedy(error) or (
            f"The hub gave no tuwen model, peft adapter, transformers model or diffusers pipeline "
            f"of that name: {first_line(error)}\nGive a run's folder, or check the name."
        )
        raise UserError(f"Cannot get {repository} from the Hugging Face hub. {cause}") from None


def download_file(repository: str, name: str, revision: str | None = None) -> Path:
    """Its folder is named by the commit."""
    return Path(hub.hf_hub_download(repository, name, revision=revision))


def download_weights(repository: str, commit: str, with_code: bool) -> None:
    """Downloads a transformers model in one weight format, after announcing its size."""
    wanted = [_announce_weights(repository, commit), *_SMALL_FILES, *["*.py"] * with_code]
    hub.snapshot_download(repository, revision=commit, allow_patterns=wanted, ignore_patterns="*/*")


def announce_download(name: str) -> None:
    """Announces the size of weights that transformers is about to download."""
    if is_repository_id(name) and not any(
        isinstance(hub.try_to_load_from_cache(name, file), str) for file in _UNSHARDED
    ):
        _announce_weights(name)


def _announce_weights(repository: str, commit: str | None = None) -> str:
    """Announces the size of the missing weights, and returns the pattern of their files."""
    try:
        files = hub.snapshot_download(
            repository, revision=commit, dry_run=True, ignore_patterns="*/*"
        )
    except Exception:  # offline, the cache may have everything; if not, the download says why
        files = []
    pattern = next((p for p in _WEIGHTS if any(fnmatch(f.filename, p) for f in files)), _WEIGHTS[0])
    new = [file for file in files if file.will_download and fnmatch(file.filename, pattern)]
    announce_files(repository, (file.file_size or 0 for file in new))
    return pattern


def announce_files(repository: str, sizes: Iterable[int]) -> None:
    if megabytes := math.ceil(sum(sizes) / 1e6):
        note(f"Downloading {repository} once: {megabytes:,} MB.")
        if listener := download_listener.get():
            listener(repository, megabytes)
