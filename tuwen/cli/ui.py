"""`tuwen ui`."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuwen.cli.options import Device
from tuwen.console import note
from tuwen.errors import require_extra


def ui(
    folder: Annotated[
        Path | None, Argument(help="Its models are offered. By default runs/, and our own.")
    ] = None,
    language: Annotated[str, Option(help="The page's language: en or zh.")] = "en",
    host: Annotated[str, Option(help="0.0.0.0 lets others in, with a password.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=1, max=65535, help="By default the first free one from 7860.")
    ] = None,
    share: Annotated[
        bool, Option("--share", help="Ask Gradio for a public address, with a password.")
    ] = False,
    device: Device = "auto",
    model: Annotated[
        list[str] | None, Option(help="Offer this one too, such as a hub id; repeat it for more.")
    ] = None,
) -> None:
    """Try models in a browser."""
    require_extra("ui", "gradio")
    from tuwen.ui.page import serving

    stops = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    for stop in stops:  # treat each as Ctrl-C, so that uploads are deleted
        signal.signal(stop, signal.default_int_handler)
    page = serving(folder, language, host, port, share, device, model or [])
    with suppress(KeyboardInterrupt), page as address:
        received: list[int] = []
        for stop in stops:  # an exception in the middle of a message would break tqdm's lock
            signal.signal(stop, lambda number, _: received.append(number))
        print(address, flush=True)
        note("Open that address in a browser. Ctrl-C stops it.")
        while not received:
            time.sleep(0.2)
