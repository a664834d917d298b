"""`tuwen story`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import tuwen
from tuwen.cli import options
from tuwen.console import note
from tuwen.storage.files import json_line


def story(
    context: Context,
    model: options.Model,
    photos: Annotated[
        list[Path], Argument(help="One to ten photos in order, or a folder of them.")
    ],
    json: options.Json = False,
    raw: Annotated[
        bool, Option("--raw", help="Keep VIST's tokens and placeholders, for scoring.")
    ] = False,
    prompt: options.Prompt = None,
    tiling: options.Tiling = None,
    concepts: options.Concepts = None,
    graphs: options.Graphs = None,
    seed: options.Seed = 0,
    sample: options.Sample = None,
    best_of: options.BestOf = None,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    beam_size: options.BeamSize = None,
    length_penalty: options.LengthPenalty = None,
    max_length: options.MaxLength = None,
    no_repeat_ngram: options.NoRepeatNgram = None,
    repetition_penalty: options.RepetitionPenalty = None,
    device: options.Device = "auto",
    precision: options.Precision = None,
    device_map: options.DeviceMap = None,
    allow_custom_code: options.AllowCustomCode = False,
) -> None:
    """Tell the story of some photos."""
    from tuwen.data.photo_files import story_photos
    from tuwen.data.stories import sequence_id

    paths = story_photos(photos)
    teller = tuwen.load(model, device, allow_custom_code, precision, device_map, kind="storyteller")
    teller = (teller.without_prose() if raw else teller).with_files(concepts, graphs)
    result = teller.prompted(prompt, tiling).story(
        paths, seed or 0, **options.search_settings(context)
    )
    if result.cut:
        names = ", ".join(paths[number].name for number in result.cut)
        note(f"The sentence was cut before its end for: {names}. Raise --max-length.")
    line = result.to_json(sequence_id(path.stem for path in paths), paths)
    print(json_line(line) if json else result.text + "\tcut" * bool(result.cut))
