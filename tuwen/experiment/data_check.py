"""`tuwen data check`: any dataset that conf/data can name, as training would read it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuwen.data.description import PhotoData, StoryData
from tuwen.data.records import SPLITS
from tuwen.data.sentences import read_sentences
from tuwen.data.survey import Survey, photos_with_sentences, survey
from tuwen.errors import as_config_error, require, require_choice
from tuwen.experiment.building import build, plain
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.wiring import task_class
from tuwen.reports.data_report import save_data_sheet, write_data_page
from tuwen.storage.files import require_new
from tuwen.storage.loading import load_model
from tuwen.text.chinese import language_of
from tuwen.text.corpus import Corpus


def check_data(
    settings: Sequence[str],
    sheet: Path | None = None,
    config_dir: Path | None = None,
    page: Path | None = None,
) -> Survey:
    if sheet:
        require_choice("--sheet's suffix", sheet.suffix.lower(), [".jpg", ".jpeg", ".png"])
        require_new(sheet, "--sheet")
    if page:
        require_choice("--page's suffix", page.suffix.lower(), [".html", ".htm"])
        require_new(page, "--page")
    keys = [line.partition("=")[0] for line in settings]
    require("data" in keys, "Name the dataset, as in: data=folder data.root=PATH")
    for key in keys:
        groups = ["data", "text", "experiment", "preset", "init_from"]
        require_choice("A setting here", key.partition(".")[0], groups)
    config = ConfigLoader(config_dir).compose(settings)
    data = build("data", config.data, bad_files="skip", overfit=False)
    require(isinstance(data, PhotoData), f"data={data.name} has no photos to check.")
    holds_stories = task_class(config).data_type is StoryData
    require(not holds_stories or hasattr(data, "read_stories"), f"data={data.name} has no stories.")
    splits = data.choose(data.read_stories() if holds_stories else data.read(), SPLITS)
    chosen = [item for split in SPLITS for item in splits[split]]
    records = photos_with_sentences(chosen) if holds_stories else chosen
    captions = [text for record in records if record.split == "train" for text in record.captions]
    if file := getattr(data, "sentences", None):
        held_out = [text for r in records if r.split != "train" for text in r.captions]
        captions += [line.captions[0] for line in read_sentences(file, data.encoding, held_out)]
    require(captions, "The train split is empty. Give it some photos.")
    language = language_of(captions) if data.language == "auto" else data.language
    start = config.init_from and load_model(config.init_from, "cpu", kind="captioner")
    vocabulary = getattr(start, "vocabulary", None)  # a pretrained model can spell any word
    with as_config_error("text"):
        corpus = Corpus(captions, language, vocabulary=vocabulary, **plain(config.text))
    found = replace(
        survey(records, corpus, data.uncaptioned),
        bad_rows=data.bad_rows,
        uncaptioned_names=getattr(data, "uncaptioned_names", ()),
    )
    if file:  # sentences are enough to train on
        found = replace(found, empty_splits=[s for s in found.empty_splits if s != "train"])
    if page:
        write_data_page(found, records, data.root, page)
    if sheet:
        save_data_sheet([r for r in records if str(r.path) not in found.bad_photos], sheet)
    return found
