"""Model folders that are kept on the Hugging Face hub."""

import re
from pathlib import Path

from tuwen.errors import UserError, first_line

_STORED_FILES = ["*.json", "*.safetensors"]


def is_repository_id(given: Path) -> bool:
    """Not if `owner` is a folder here: a mistyped run must not fetch a stranger's model."""
    looks_like_one = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", given.as_posix(), re.ASCII)
    return bool(looks_like_one) and not given.parent.exists()


def download_model(repository: str, marker: str) -> Path:
    """`marker` comes first, so that another program's weights are never downloaded."""
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        commit = Path(hf_hub_download(repository, marker)).parent.name
        return Path(snapshot_download(repository, revision=commit, allow_patterns=_STORED_FILES))
    except Exception as error:  # the hub and its HTTP client raise many types
        raise UserError(
            f"{repository} does not exist here, and the Hugging Face hub gave no tuwen model of "
            f"that name: {first_line(error)}\nGive a run's folder, or check the name and the "
            "connection."
        ) from None
