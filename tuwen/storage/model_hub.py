"""Model folders that are kept on the Hugging Face hub."""

import re
from pathlib import Path

from tuwen.console import note
from tuwen.errors import UserError, first_line

_STORED_FILES = ["*.json", "*.safetensors"]


def is_repository_id(given: object) -> bool:
    """Text like `owner/name`, unless `owner` is a folder here and so a run's name was mistyped."""
    parts = isinstance(given, str) and re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*", given, re.ASCII)
    return not Path(parts[1]).exists() if parts else False


def download_model(repository: str, marker: str) -> Path:
    """`marker` comes first, so that another program's weights are never downloaded."""
    from huggingface_hub import hf_hub_download, snapshot_download

    note(f"{repository} is not a folder here, so it is taken from the Hugging Face hub.")
    try:
        commit = Path(hf_hub_download(repository, marker)).parent.name
        return Path(snapshot_download(repository, revision=commit, allow_patterns=_STORED_FILES))
    except Exception as error:  # the hub and its HTTP client raise many types
        raise UserError(
            f"{repository} does not exist here, and the Hugging Face hub gave no tuwen model of "
            f"that name: {first_line(error)}\nGive a run's folder, or check the name and the "
            "connection."
        ) from None
