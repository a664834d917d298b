"""`tuwen serve`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from tuwen.cli import options
from tuwen.console import note
from tuwen.errors import require_choice, require_extra
from tuwen.serving.settings import Limits, ModelSettings


def serve(
    context: Context,
    model: options.Model,
    host: Annotated[
        str, Option(help="Any but loopback needs a key in TUWEN_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    name: Annotated[
        str | None, Option(help="The model's name in requests; by default its folder's or its id.")
    ] = None,
    kind: Annotated[
        str | None, Option(help="For a vision-language model: captioner or storyteller.")
    ] = None,
    batch_size: Annotated[int, Option(min=1, help="The most photos at once.")] = Limits.batch_size,
    queue_size: Annotated[
        int, Option(min=1, help="The most requests at once. More get status 429.")
    ] = Limits.queue_size,
    max_request_mb: Annotated[
        float, Option(min=0.001, help="A larger request gets status 413.")
    ] = Limits.request_megabytes,
    prompt: options.Prompt = None,
    tiling: options.Tiling = None,
    ignore_prompts: Annotated[
        bool, Option("--ignore-prompts", help="Read only a request's photos, and not its text.")
    ] = False,
    seed: options.Seed = None,
    beam_size: options.BeamSize = None,
    length_penalty: options.LengthPenalty = None,
    max_length: options.MaxLength = None,
    no_repeat_ngram: options.NoRepeatNgram = None,
    repetition_penalty: options.RepetitionPenalty = None,
    sample: options.Sample = None,
    best_of: options.BestOf = None,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    size: options.Size = None,
    device: options.Device = "auto",
    device_map: options.DeviceMap = None,
    precision: options.Precision = None,
    allow_custom_code: options.AllowCustomCode = False,
) -> None:
    """Answer HTTP requests in OpenAI's protocol."""
    require_extra("serve", "litserve")
    if kind:
        require_choice("--kind", kind, ["captioner", "storyteller", "painter"])
    from tuwen.serving import server

    loading = model, kind, device, allow_custom_code, precision, device_map
    search = options.search_settings(context)
    name = name or _name_of(model)

    def announce(url: str) -> None:
        print(url, flush=True)
        note(f"Serving the model {name!r} at that base URL. Ctrl-C stops it.")

    settings = ModelSettings(
        *loading, prompt, tiling, ignore_prompts, seed, search, steps, guidance, size
    )
    limits = Limits(batch_size, queue_size, max_request_mb)
    server.serve(settings, name, host, port, limits, announce)


def _name_of(model: str) -> str:
    """Never a whole path, which clients have no need to see."""
    if not (folder := Path(model).expanduser()).exists():
        return model
    folder = folder.absolute() if folder.name not in ("", "..") else folder.resolve()
    return folder.parent.name if folder.name == "model" else folder.name
