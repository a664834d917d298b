"""Starting a captioner from the weights of another, whose vocabulary may be shorter."""

import torch
from torch import Tensor

from tuwen.errors import require
from tuwen.pipelines.captioner import Captioner


def copy_weights(source: Captioner, target: Captioner, path: str) -> None:
    sizes = len(source.vocabulary), len(target.vocabulary)
    try:
        shapes = {name: weight.shape for name, weight in target.decoder.state_dict().items()}
        target.decoder.load_state_dict(
            {
                name: _grown(old, sizes[1]) if old.shape[:1] + shapes[name][:1] == sizes else old
                for name, old in source.decoder.state_dict().items()
            }
        )
        if target.backbone.finetune or not source.backbone.is_published:
            target.backbone.load_state_dict(source.backbone.state_dict())
            target.backbone.is_published = False
        fits = _form(source) == _form(target)
    except (KeyError, RuntimeError):
        fits = False
    require(
        fits,
        f"init_from={path} does not fit this run. Use the experiment, preset, backbone, tokenizer "
        "and model settings that it was trained with; its model.json lists them.",
    )


def _grown(rows: Tensor, size: int) -> Tensor:
    """A new word starts near the mean of the old, so it takes little probability from them."""
    if len(rows) == size:
        return rows
    noise = torch.randn(size - len(rows), *rows.shape[1:])
    return torch.cat([rows, rows.mean(0) + 0.1 * rows.std(0) * noise])


def _form(captioner: Captioner) -> object:
    """What must be equal for weights to mean the same. Dropout may change."""
    settings = {k: v for k, v in captioner.decoder.settings.items() if not k.endswith("dropout")}
    return captioner.backbone.name, captioner.tokenizer, settings
