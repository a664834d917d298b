"""How what earlier releases stored is read today."""

from collections.abc import Mapping
from typing import Any

# A model folder of format 1 names its kind, and no loader.
LOADERS = {
    "captioner": "tuwen.captioning.storage.LOADER",
    "ensemble": "tuwen.captioning.ensemble.LOADER",
    "storyteller": "tuwen.storytelling.storage.LOADER",
    "painter": "tuwen.painting.storage.LOADER",
}
# The modules whose classes a stored model or config names by an earlier path.
_MOVED = {
    "tuwen.training.self_critical": "tuwen.captioning.self_critical",
    **{
        f"tuwen.networks.{name}": f"tuwen.captioning.networks.{name}"
        for name in ("deep_nic", "dual_attention", "transformer")
    },
}
# A run that does not record a setting had its default of conf/. These are the exceptions.
EARLIER_DEFAULTS = {
    "model.gates": False,
    "data.group_copies": False,
    "data.seen_photos": "score",
    "text_encoder.multilingual": None,
}
# vlm_lora's defaults before there was a search.repetition_penalty, and today.
_VLM_LORA = {
    "search.max_length": (64, 1000),
    "model.max_tokens": (64, None),
    "search.no_repeat_ngram": (0, None),
    "search.repetition_penalty": (1.0, None),
}
# The GAN's cpu preset and best_painter: before there were photo codes, and today.
_CPU_GAN = {
    "crop_room": (1.1875, 1),
    "model.noise_size": (100, 64),
    "model.kl_weight": (0.1, 1.0),
    "model.batch_norm": (False, True),
    "model.light_blocks": (False, True),
    "model.cbam_residual": (True, False),
    "model.tanh": (False, True),
    "model.discriminator": ("one_way", "projected"),
    "model.discriminator_width": (16, 64),
    "model.discriminator_lr_scale": (3.0, 1.0),
    "model.matching_weight": (0.0, 0.5),
    "model.code_size": (0, 48),
    "model.typical_share": (1.0, 0.2),
    "model.penalty_every": (4, 8),
    "model.augment": (["translation"], ["brightness", "translation"]),
    "optimizer.lr": (0.0003, 0.001),
    "optimizer.betas": ([0.0, 0.9], [0.0, 0.99]),
    "scheduler.kind": ("constant", "cosine"),
    "trainer.max_epochs": (40, 10),
    "trainer.check_val_every_n_epoch": (8, 2),
}
_BEST_PAINTER = {
    "data.tight_crop": (True, False),
    "model.width": (16, 24),
    "model.noise_size": (64, 128),
    "model.projection.second": (None, "efficientnet_b0.ra_in1k"),
    "model.code_size": (0, 64),
    "model.semantic_code_size": (0, 48),
    "model.typical_share": (1.0, 0.2),
    "trainer.max_epochs": (15, 12),
}
# These choices once took torchvision's latest weights, and now take those of the papers.
_EARLIER_BACKBONES = {f"{name}.IMAGENET1K_V1": name for name in ("resnet101", "resnet152")}


def current_path(target: str) -> str:
    """Of a class, from any path under which it has been stored."""
    module, dot, name = target.rpartition(".")
    return f"{_MOVED.get(module, module)}{dot}{name}"


def with_current_names(run: dict[str, Any]) -> dict[str, Any]:
    run = {name: value for name, value in run.items() if name != "tight_crops"}  # data.tight_crop
    # Until data.sentences was added, `zh` was the model that is now `zh_flickr8k`.
    is_earlier = run.get("init_from") == "zh" and "sentences" not in run["data"]
    return run | {"init_from": "zh_flickr8k"} if is_earlier else run


def kept_defaults(stored: dict[str, Any], today: dict[str, Any]) -> dict[str, object]:
    """The earlier defaults that a stored run keeps when it resumes. All names are dotted."""
    old = {name: value for name, value in EARLIER_DEFAULTS.items() if name not in stored}
    prefix = "kept_defaults."  # under which an earlier resume has recorded them
    old |= {name.removeprefix(prefix): stored[name] for name in stored if name.startswith(prefix)}
    backbone = _EARLIER_BACKBONES.get(today.get("backbone.name", ""))
    if backbone and stored.get("backbone.name") == backbone:
        old["backbone.name"] = backbone
    for name, (was, new) in _changed_recipe(stored, today).items():
        if name in today and today[name] == new:
            old[name] = stored.get(name, was)
    is_earlier_zh = (stored.get("init_from"), today.get("init_from")) == ("zh_flickr8k", "zh")
    if is_earlier_zh and "data.sentences" not in stored:
        old |= {name: stored[name] for name in ("init_from", "backbone.name")}
    uses_init_lr = today.get("init_from") and today.get("optimizer.lr", 0) == today.get("init_lr")
    if uses_init_lr and "init_lr" not in stored:
        old["optimizer.lr"] = stored.get("optimizer.lr")
    return {name: value for name, value in old.items() if today.get(name, value) != value}


def _changed_recipe(stored: dict[str, Any], today: dict[str, Any]) -> Mapping[str, tuple[Any, Any]]:
    """The earlier and the current default of each setting, if the run's recipe has changed."""
    if "model.max_tokens" in stored and "search.repetition_penalty" not in stored:
        return _VLM_LORA
    if "model.code_size" in today and "model.code_size" not in stored:
        if stored.get("presets") == "best_painter":
            return _BEST_PAINTER
        return _CPU_GAN if today["model.code_size"] else {}
    return {}


def stored_data_settings(run: dict[str, Any]) -> dict[str, object]:
    """Those that give a run's split again. Seen photos are scored only if the run asked for it."""
    data = {"group_copies": EARLIER_DEFAULTS["data.group_copies"], **run["data"]}
    if "data.seen_photos" in run.get("kept_defaults", {}):
        data["seen_photos"] = "error"
    return data


def hashed_search(run: dict[str, Any]) -> object:
    """A run's search, as evaluations hashed it before best_of was added."""
    search = run.get("search")
    return search and {k: v for k, v in search.items() if (k, v) != ("best_of", 1)}
