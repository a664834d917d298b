"""`tuwen caption`."""

from contextlib import ExitStack
from itertools import tee
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import tuwen
from tuwen.cli import options
from tuwen.cli.options import AllowCustomCode, Device, Model
from tuwen.console import note, progress
from tuwen.errors import listing, require
from tuwen.storage.files import Json, json_line, require_folder


def caption(
    context: Context,
    model: Model,
    photos: Annotated[list[Path], Argument(help="Photos, or folders of them.")],
    json: options.Json = False,
    explain: Annotated[
        Path | None, Option(metavar="FOLDER", help="Draw each word's attention into this folder.")
    ] = None,
    beam_size: options.BeamSize = None,
    n_best: options.NBest = None,
    length_penalty: options.LengthPenalty = None,
    max_length: options.MaxLength = None,
    no_repeat_ngram: options.NoRepeatNgram = None,
    repetition_penalty: options.RepetitionPenalty = None,
    sample: options.Sample = None,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    seed: options.Seed = None,
    batch_size: Annotated[int, Option(min=1)] = 16,
    device: Device = "auto",
    device_map: options.DeviceMap = None,
    precision: options.Precision = None,
    allow_custom_code: AllowCustomCode = False,
    consensus: options.Consensus = None,
    groups: options.Groups = None,
    diversity: options.Diversity = None,
    begin_with: options.BeginWith = None,
    must_include: options.MustInclude = None,
    must_exclude: options.MustExclude = None,
    regions: options.Regions = None,
    out: Annotated[
        Path | None, Option(help="Also write a .csv, a .jsonl, or COCO results as .json.")
    ] = None,
    beside: Annotated[bool, Option("--beside", help="Also write a .txt by each photo.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let --out and --beside replace files.")
    ] = False,
    prompt: options.Prompt = None,
    tiling: options.Tiling = None,
    check: Annotated[
        bool, Option("--check", help="Mark the captions that SigLIP finds not to fit.")
    ] = False,
    clip_model: Annotated[str | None, Option(help="With --check: another SigLIP.")] = None,
    doubtful_below: Annotated[
        float | None, Option(min=0, max=1, help="With --check: the fit that marks a caption.")
    ] = None,
    prefix: Annotated[str, Option(help="Put before each caption, such as a trigger word.")] = "",
    shard: Annotated[
        str | None, Option(metavar="3/16", help="Caption only this share of the photos.")
    ] = None,
) -> None:
    """Describe photos."""
    from tuwen.captioning.attention_picture import save_explanation
    from tuwen.captioning.checking import CaptionChecker
    from tuwen.captioning.journal import journal_of
    from tuwen.captioning.outputs import Sidecars, caption_line, require_writable, spaced_prefix
    from tuwen.captioning.sharding import ShardOutput
    from tuwen.data.photo_files import list_photos, readable
    from tuwen.data.shards import Shard
    from tuwen.hardware import pick_device
    from tuwen.pretrained.placement import auto_precision_key
    from tuwen.storage.fingerprints import model_fingerprint

    require(check or not clip_model, "--clip-model needs --check.")
    require(check or doubtful_below is None, "--doubtful-below needs --check.")
    part, prefix = None if shard is None else Shard.parse(shard), spaced_prefix(prefix)
    if explain:
        require_folder(explain, "--explain", "PNG files")
    search = options.search_settings(context)
    sidecars, checker = Sidecars(overwrite), CaptionChecker(clip_model, device, doubtful_below)
    every, bad = list_photos(photos)
    listed = part.select(every) if part else every
    journal, cut = None, []

    def emit(line: Json, is_new: bool) -> None:
        if journal and is_new:
            journal.add(line)  # before anything else can fail
        if check and "fit" not in line:
            line |= checker(Path(line["image"]), line["caption"].removeprefix(prefix))
            if journal:
                journal.add(line)
        if beside:
            sidecars.write(line)
        if line.get("cut"):
            cut.append(line["image"])
        _show(line, json)

    with ExitStack() as stack:
        if out:
            require_writable(out, every)
            dtype = precision or auto_precision_key(model, pick_device(device), device_map)
            inputs: dict[str, object] = {"prompt": prompt, "tiling": tiling}
            inputs |= {"explain": bool(explain), "regions": regions and str(regions.absolute())}
            inputs |= {"seed": seed, "check": [check, clip_model], **search}
            inputs |= {"prefix": prefix} if prefix else {}
            inputs |= {} if doubtful_below is None else {"doubtful_below": doubtful_below}
            identity = model_fingerprint(model, **inputs, precision=dtype)
            if part and every:
                command = model_fingerprint(model, **inputs, precision=precision, beside=beside)
                output = ShardOutput.of(out, part, every, command)
                if output.is_done() and not overwrite:
                    return note(f"{output.file} is finished already.")
                journal = stack.enter_context(output.journal(listed, identity, overwrite, bad))
            else:
                journal = stack.enter_context(journal_of(out, listed, identity, overwrite))
        loading = device, allow_custom_code, precision, device_map
        captioner = tuwen.load(model, *loading, kind="captioner").prompted(prompt, tiling)
        if regions:
            captioner = captioner.read_regions(regions)
        if check:  # load it first, so that a failure comes before any captioning
            checker.load(captioner.language() or "en")

        done = {path: line for path in listed if journal and (line := journal.line_of(path))}
        for line in done.values():
            emit(line, is_new=False)
        remaining = [path for path in listed if path not in done]
        paths, good = tee(
            readable(progress(remaining, "captions", len(remaining)), bad, captioner.require_inputs)
        )
        candidates = captioner.candidates(good, batch_size, seed, **search)
        for path, found in zip(paths, candidates, strict=True):
            if explain:
                explanation = captioner.explain(path, found[0])
                note(f"Drew {save_explanation(path, explanation, explain, str(model))}")
            emit(caption_line(path, found, prefix), is_new=True)
    if cut:
        note(f"--max-length cut {len(cut):,} captions short:\n{listing(cut, 5)}")
    if sidecars.kept:
        note(f"These are left as they were; --overwrite replaces them:\n{listing(sidecars.kept)}")
    failed = [*bad, *sidecars.failed]
    require(not failed, f"{len(failed):,} could not be captioned:\n{listing(failed, 20)}")


def _show(line: Json, as_json: bool) -> None:
    rows = [
        f"{line['image']}\t{each['caption']}" + "\tcut" * each.get("cut", False)
        for each in line.get("candidates", [line])
    ]
    rows[0] += "".join(f"\t{mark}" for mark in ("doubtful", "partly_checked") if line.get(mark))
    print(json_line(line) if as_json else "\n".join(rows), flush=True)
