"""Loading pretrained models from transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tuwen.errors import UserError, first_line


def quiet_transformers() -> Any:
    """Imported on first use, since it takes seconds."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def loading(what: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # transformers and its HTTP client raise many types
        raise UserError(
            f"Cannot load {what}: {first_line(error)}\nCheck its name and the connection."
        ) from None
