"""`tuwen ensemble`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuwen.cli.options import AllowCustomCode
from tuwen.errors import require
from tuwen.storage.files import require_folder


def ensemble(
    models: Annotated[list[str], Argument(help="Captioners with one vocabulary.", path_type=str)],
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the joined model.")],
    allow_custom_code: AllowCustomCode = False,
) -> None:
    """Join captioners into one model."""
    from tuwen.captioning.decoder_captioner import DecoderCaptioner
    from tuwen.captioning.ensemble import Ensemble
    from tuwen.storage.loading import load_model

    require_folder(out := out.expanduser(), "--out", "the model's JSON and safetensors files")
    require(
        not any(out.glob("*")),
        f"{out} is in use, and nothing is written over. Choose a new folder.",
    )
    members = [load_model(model, "cpu", allow_custom_code, kind="captioner") for model in models]
    joined = Ensemble(members)
    for model, member in zip(models, members, strict=True):
        if isinstance(member, DecoderCaptioner) and not member.training_photos.is_complete:
            from tuwen.experiment.lineage import training_photos_of  # which imports Lightning

            member.training_photos = training_photos_of(model, allow_custom_code)
    joined.save(out)
    print(out)
