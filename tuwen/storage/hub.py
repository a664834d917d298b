"""Loading pretrained models from transformers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from tuwen.errors import UserError, first_line


def quiet_transformers() -> ModuleType:
    """Imported on first use, since it takes seconds."""
    import transformers

    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # of a kernel that goes unused
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def loading(what: str) -> Iterator[None]:
    import torch

    try:
        yield
    except (UserError, torch.OutOfMemoryError):
        raise
    except ImportError as error:
        reason = " ".join(str(error).split())
        raise UserError(f"Cannot load {what}: {reason}\nInstall the package it needs.") from None
    except Exception as error:  # transformers and its HTTP client raise many types
        if remedy := hub_remedy(error):
            raise UserError(f"Cannot load {what}. {remedy}") from None
        remedy = "Check its name and the connection."
        if isinstance(error, ValueError | TypeError | AttributeError | KeyError):
            remedy = "Check its name and its files. A new kind of model may need later libraries."
        raise UserError(f"Cannot load {what}: {first_line(error)}\n{remedy}") from None


def hub_remedy(error: BaseException | None) -> str | None:
    """Why the hub gave nothing, and what to do. transformers raises its own errors from these."""
    from huggingface_hub import errors, is_offline_mode

    if error is None:
        return None
    if isinstance(error, errors.GatedRepoError):
        return (
            "It is gated. Accept its terms on its page at huggingface.co, and then log in with "
            "`hf auth login`, or set HF_TOKEN."
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            "The hub has no public repository of that name. Check the name or, if it is private, "
            "log in with `hf auth login`."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return "Its repository has no such revision. Check the revision, or leave it out."
    if isinstance(error, errors.LocalEntryNotFoundError | errors.OfflineModeIsEnabled):
        cause = "Unset HF_HUB_OFFLINE" if is_offline_mode() else "Check the connection"
        return (
            f"It is not in this machine's cache, and the hub is out of reach. {cause}, or run the "
            "command once where there is a connection, with the same HF_HOME."
        )
    return hub_remedy(error.__cause__)
