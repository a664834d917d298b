"""Starting a captioner from the weights of another, whose vocabulary may be shorter."""

import torch
from torch import Tensor

from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.captioning.ensemble import Ensemble
from tuwen.errors import require


def copy_weights(source: DecoderCaptioner, target: DecoderCaptioner, path: str) -> None:
    require(
        not isinstance(source, Ensemble),
        f"init_from={path} is an ensemble. Start from one of the folders in its members/.",
    )
    sizes = len(source.vocabulary), len(target.vocabulary)
    try:
        weights, own = source.decoder.state_dict(), target.decoder.state_dict(keep_vars=True)
        for name, old in weights.items():
            if sizes[0] < sizes[1] and old.shape[:1] + own[name].shape[:1] == sizes:
                weights[name] = torch.cat([old, _new_rows(old, own[name])])
        target.decoder.load_state_dict(weights)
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


def _new_rows(old: Tensor, own: Tensor) -> Tensor:
    """New words start near the mean of the old, so that they take little probability from them."""
    fresh = own.detach()[len(old) :]
    if not own.requires_grad:  # frozen vectors could never move apart
        return fresh
    return old.mean(0) + 0.1 * old.std(0) * torch.randn_like(fresh)


def _form(captioner: DecoderCaptioner) -> object:
    """What must be equal for weights to mean the same. Dropout may change."""
    settings = {k: v for k, v in captioner.decoder.settings.items() if not k.endswith("dropout")}
    return captioner.backbone.name, captioner.tokenizer, settings
