"""Nested settings by their dotted names, as the command line gives them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tuwen.errors import UserError, first_line, require
from tuwen.storage.files import read_text
from tuwen.storage.migrations import current_path

FORMAT_VERSION = 1  # the latest config.yaml that this reads
# Where a run was kept, and how it was watched and saved, change no result.
INCIDENTAL = (
    *("format_version", "run_dir", "logger.", "data.root", "data.num_workers"),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps", "scoring.by", "compile", "tf32"),
    # The data's fingerprint records the effect of these.
    *("data.question", "data.fields.", "data.images"),
    *("checkpoint_every_", "callbacks.last_checkpoint", "callbacks.weight_averaging"),
    *("allow_changed_code", "kept_defaults."),
    "model.gradient_checkpointing",
    "init_lr",  # optimizer.lr records its effect
    *("data.group_copies", "data.seen_photos"),  # the data's fingerprint records theirs
)
# What a run did, if its config.yaml is from before one of these settings.
UNRECORDED: dict[str, Any] = {
    "trainer.num_nodes": 1,
    "scheduled_sampling": 0.0,
    "weight_averaging": 0.0,
    "scheduler.warmup_share": None,
    "text.grow_vocabulary": False,
    "search.groups": 1,
    "search.diversity": 0.5,
    "search.consensus": 0,
    "search.begin_with": None,
    "search.must_include": [],
    "search.must_exclude": [],
    "search.repetition_penalty": 1.0,
    "scoring.scores": [],
    **dict.fromkeys(["scoring.clip_model", "scoring.instances"]),
    "model.discriminator": "one_way",
    "model.projection.name": "resnet18.a1_in1k",
    "model.projection.pretrained": True,
    "model.projection.size": None,
    "model.projection.whole_picture": True,
    "model.light_blocks": False,
    "model.gates": False,
    "crop_room": 1.1875,
    "data.tight_crop": False,
    **dict.fromkeys(["text_encoder.file", "text_encoder.vocabulary"]),
    "model.matching_weight": 0.0,
    "model.background_weight": 0.0,
    "model.mirror": False,
    "model.lora_rank": 0,
    "model.own_photo": False,
    "detector.size": None,
    "prose": False,
    "data.text_only": False,
    "concepts.noise.drop": 0.3,
    "concepts.noise.add": 0.1,
    "concepts.noise.jitter": 1.0,
    "model.batch_norm": False,  # a GAN's; Deep-NIC has always recorded its own
}
# The same, of settings whose default is now another. Such a run resumes as it began.
NEW_DEFAULTS = {"model.gates": False, "data.group_copies": False, "data.seen_photos": "score"}
# Today's defaults of vlm_lora that were others in the runs which cut every caption at 64 tokens.
VLM_DEFAULTS = {
    "search.max_length": 1000,
    **dict.fromkeys(["model.max_tokens", "search.no_repeat_ngram", "search.repetition_penalty"]),
}
EARLIER_BACKBONES = {f"{name}.IMAGENET1K_V1": name for name in ("resnet101", "resnet152")}


def flatten(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        name = f"{prefix}{key}"
        yield from flatten(value, f"{name}.") if isinstance(value, dict) else [(name, value)]


def as_it_began(stored: Any, now: Any) -> dict[str, Any]:
    """The changes to today's settings that resume a run from before a new default."""
    today, recorded = dict(flatten(now)), dict(flatten(stored))
    old = {name: value for name, value in NEW_DEFAULTS.items() if name not in recorded}
    old |= stored.get("kept_defaults", {})  # an earlier resume has recorded these
    if (earlier := EARLIER_BACKBONES.get(today.get("backbone.name", ""))) and (
        recorded.get("backbone.name") == earlier
    ):
        old["backbone.name"] = earlier
    if "model.max_tokens" in recorded and "search.repetition_penalty" not in recorded:
        began = UNRECORDED | recorded
        old |= {name: began[name] for name, new in VLM_DEFAULTS.items() if today.get(name) == new}
    has_init_lr = today.get("init_from") and today.get("optimizer.lr", 0) == today.get("init_lr")
    if has_init_lr and "init_lr" not in recorded:
        old["optimizer.lr"] = recorded.get("optimizer.lr")
    return {name: value for name, value in old.items() if today.get(name, value) != value}


def stored_data_settings(run: dict[str, Any]) -> dict[str, Any]:
    """Those that give a run's split again. Seen photos are scored only if the run asked for it."""
    data = {"group_copies": NEW_DEFAULTS["data.group_copies"], **run["data"]}
    return data | (
        {"seen_photos": "error"} if "data.seen_photos" in run.get("kept_defaults", {}) else {}
    )


def as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def read_run_settings(file: Path) -> dict[str, Any] | None:
    """A run's config.yaml; None for another program's."""
    try:
        config = yaml.safe_load(read_text(file))
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {first_line(error)}") from None
    if not isinstance(config, dict) or not {"format_version", "run_dir", "seed"} <= config.keys():
        return None
    require(config["format_version"] <= FORMAT_VERSION, f"{file} needs a later tuwen.")
    return config


def deciding_settings(config: Any) -> dict[str, Any]:
    """Those of a run's resolved settings that can change its result, wherever its folders are."""
    root = config.get("data", {}).get("root")

    def comparable(name: str, value: Any) -> Any:
        if name.endswith("_target_"):
            return current_path(value)
        return value.replace(root, "${data.root}", 1) if _is_under(root, value) else value

    settings = dict(flatten({key: value for key, value in config.items() if key != "tasks"}))
    of_task = config.get("tasks", {}).get(task := config.get("task"), {})
    if not of_task.get("_target_", "tuwen.").startswith("tuwen."):  # ours only repeat settings
        own = {name: value for name, value in flatten(of_task) if settings.get(name, ...) != value}
        settings |= {f"tasks.{task}.{name}": value for name, value in own.items()}
    return UNRECORDED | {
        name: comparable(name, value)
        for name, value in settings.items()
        if not name.startswith(INCIDENTAL) and not _is_under(config["run_dir"], value)
    }


def _is_under(folder: str | None, value: Any) -> bool:
    return bool(folder) and f"{value}/".startswith((f"{folder}/", f"{folder}\\"))
