"""`tuwen evaluate`: a stored model on any dataset that conf/data can name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from tuwen.data.records import SPLITS
from tuwen.errors import require, require_choice
from tuwen.experiment import run_folder
from tuwen.experiment.building import blaming, build
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.overrides import quote_override
from tuwen.experiment.results import setting_of, write_outputs
from tuwen.experiment.story_task import concepts_file, load_stories
from tuwen.hardware import pick_device
from tuwen.metrics.captions import Scores
from tuwen.metrics.distances import PictureScores
from tuwen.networks.text_encoders import LSTMTextEncoder
from tuwen.own_code import search_working_folder
from tuwen.pipelines.captioner import Captioner
from tuwen.pipelines.evaluation import Evaluation, evaluate, metrics_of
from tuwen.pipelines.model_folder import find_model
from tuwen.pipelines.painter import Painter
from tuwen.pipelines.picture_evaluation import PictureEvaluation, PictureJudge
from tuwen.pipelines.storage import load_model
from tuwen.pipelines.story_evaluation import StoryEvaluation, evaluate_stories
from tuwen.pipelines.storyteller import Storyteller
from tuwen.text.chinese import language_of


def evaluate_model(
    model: str | Path,
    overrides: Sequence[str] = (),
    split: str = "test",
    out: Path | None = None,
    device: str = "auto",
    allow_custom_code: bool = False,
    concepts: Path | None = None,
    graphs: Path | None = None,
    swap_concepts: bool = False,
    regions: Path | None = None,
    config_dir: Path | None = None,
) -> Scores | PictureScores:
    """`concepts`, `graphs` and `swap_concepts` are for a storyteller."""
    require_choice("--split", split, [*SPLITS, "all"])
    if out:
        run_folder.require_unused(out, "--out")
    keys = [quote_override(line).partition("=")[0] for line in overrides]
    for key in keys:
        require_choice("A setting here", key.partition(".")[0], ["data", "search", "scoring"])
    folder = find_model(model)
    loaded = load_model(folder, device, allow_custom_code)
    scoring = ["model=dfgan_cbam"] if isinstance(loaded, Painter) else []  # brings its settings
    config = _compose(
        ConfigLoader(config_dir), folder, [*scoring, *overrides], keys, allow_custom_code
    )
    data = build("data", config.data)
    require(
        isinstance(loaded, Storyteller) or not (concepts or graphs or swap_concepts),
        "Only a storyteller reads concepts or graphs.",
    )
    require(isinstance(loaded, Captioner) or not regions, "Only a captioner reads --regions.")
    names = [key.removeprefix("search.") for key in keys if key.startswith("search.")]
    if names:
        require(not isinstance(loaded, Painter), "A GAN has no search settings.")
        with blaming("search"):
            loaded.search = loaded.search.changed(**{name: config.search[name] for name in names})

    evaluation: Evaluation | StoryEvaluation | PictureEvaluation
    if isinstance(loaded, Painter):
        with blaming("scoring"):
            judge = PictureJudge(pick_device(device), **config.scoring)
        is_held_out = split in ("val", "test")
        photos = data.load(["train", split] if is_held_out else [split])
        if isinstance(loaded.text_encoder, LSTMTextEncoder):
            _require_language(loaded.text_encoder.vocabulary.words, data)
        training = photos["train"] if is_held_out else []
        evaluation = judge.evaluate(loaded, photos[split], training, data.protocol(split))
    elif isinstance(loaded, Storyteller):
        sources = loaded.perception.sources
        if sources.concepts == "file":
            concepts = concepts or concepts_file(OmegaConf.select(config, "concepts.file"), data)
        if sources.relations == "file":
            graphs = graphs or OmegaConf.select(config, "relations.file")
        loaded = loaded.with_files(concepts, graphs, data.encoding)
        sequences = load_stories(data, [split], loaded.perception.sources)[split]
        options = {**config.scoring, "swap_concepts": swap_concepts}
        evaluation = evaluate_stories(loaded, sequences, data.story_protocol(split), **options)
    else:
        if regions := regions or (loaded.region_backbones() and _regions_of_run(folder)):
            loaded.read_regions(regions)
        records = data.load([split])[split]
        _require_language(loaded.vocabulary.words, data)
        evaluation = evaluate(loaded, records, data.protocol(split), **config.scoring)
    if out:
        scores = {split: evaluation.scores}
        metrics = metrics_of(scores, **setting_of(loaded, scores))
        title = f"{Path(model).resolve().name} on {data.name}"
        write_outputs(out, title, loaded, evaluation, metrics)
    return evaluation.scores


def _require_language(words: Sequence[str], data: Any) -> None:
    require(
        (language := language_of(words)) == data.language,
        f"The model's language is {language}, but the captions of {data.name} are {data.language}. "
        "Choose data in the model's language (for the demo data, set data.language).",
    )


def _regions_of_run(model: Path) -> Path | None:
    file = model.resolve().parent / run_folder.CONFIG
    return OmegaConf.select(OmegaConf.load(file), "backbone.path") if file.is_file() else None


def _compose(
    loader: ConfigLoader,
    model: Path,
    overrides: Sequence[str],
    keys: Sequence[str],
    allow_custom_code: bool,
) -> DictConfig:
    """Without `data=...`, the data and scoring are those of the run that the model is in."""
    file = model.resolve().parent / run_folder.CONFIG
    if "data" in keys:
        config = loader.compose(overrides)
        if "network" in config.scoring and file.is_file():  # a GAN's scoring suits any data
            kept = OmegaConf.load(file).scoring.items()
            config.scoring.update({k: v for k, v in kept if f"scoring.{k}" not in keys})
        return config
    require(file.is_file(), "Name the dataset, as in: data=flickr8k data.root=PATH")
    stored = OmegaConf.load(file)
    if not stored.data._target_.startswith("datamodules."):
        require(
            allow_custom_code,
            f"{file} reads its data with {stored.data._target_}, which is not part of tuwen. "
            "If you trust it, pass --allow-custom-code.",
        )
        search_working_folder()
    is_built_in = stored.data.name in loader.get_group_options("data")
    config = loader.compose([f"data={stored.data.name}"] * is_built_in + list(overrides))
    changes = {key: OmegaConf.select(config, key) for key in keys}
    config.data, config.scoring = stored.data, stored.scoring
    for key in ("concepts.file", "relations.file"):  # a storyteller's
        OmegaConf.update(config, key, OmegaConf.select(stored, key), force_add=True)
    for key, value in changes.items():
        OmegaConf.update(config, key, value, force_add=True)
    return config
