"""Train `narrator`, the storyteller that comes with tuwen, and pack it into tuwen/shipped.

python recipes/shipped_narrator.py VIST [--run runs/shipped/narrator]

It trains only on VIST's validation split, so that all of the test split stays unseen.
"""

import argparse
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from packing import packed_metrics, train_and_pack

from tuwen.data.records import Record
from tuwen.data.stories import PhotoSequence
from tuwen.experiment.building import build
from tuwen.experiment.composition import ConfigLoader
from tuwen.reports.rendering import render
from tuwen.storage.files import write_json, write_text
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import SHIPPED_MODELS
from tuwen.storytelling import report
from tuwen.storytelling.ranking import copying, fit_to_description, repetition
from tuwen.storytelling.vlm.occasions import PLACEHOLDER
from tuwen.storytelling.vlm.storyteller import STORY_PROMPT

NAME, STORIES, PER_ALBUM, HELD_OUT_ALBUMS = "narrator", 480, 2, 8
LAYERS = "[q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj]"
SETTINGS = ["inputs=descriptions", "data.descriptions=people", f"model.lora.targets={LAYERS}"]
SETTINGS.append(f"model.prompt='[We took these photos {PLACEHOLDER}.] {STORY_PROMPT}'")
SENTENCE = re.compile(r"[A-Z][\w ,'-]+[.!]", re.ASCII)
NAME_OR_LOWER_I = re.compile(r" (?!I\b)[A-Z]|\bi\b| ,")


def single_stories(root: Path) -> list[PhotoSequence]:
    """Each story as it was typed, in a sequence of its own."""
    config = ConfigLoader().compose(["data=vist", f"data.root={root}", "data.text=original_text"])
    data = build("data", config.data)
    sequences = data.stories_of(["val"], needs_photos=False, needs_descriptions=True)["val"]
    return [replace(s, stories=(story,)) for s in sequences for story in s.stories]


def is_well_formed(story: Sequence[str]) -> bool:
    """Whole sentences with no names, which the model would otherwise invent for any album."""
    lengths = [len(sentence.split()) for sentence in story]
    is_clean = all(SENTENCE.fullmatch(s) and not NAME_OR_LOWER_I.search(s) for s in story)
    return is_clean and 45 <= sum(lengths) <= 80 and min(lengths) >= 6


def nearest_description(photo: Record, sentence: str) -> str:
    return max(photo.captions, key=lambda text: fit_to_description(sentence, text))


def quality(sequence: PhotoSequence) -> float:
    """Each sentence should name something in its photo, in its own words."""
    [story], scores = sequence.stories, []
    for number, (photo, sentence) in enumerate(zip(sequence.photos, story, strict=True)):
        description = nearest_description(photo, sentence)
        names_something = fit_to_description(sentence, description) > 0
        faults = copying(sentence, description) + repetition(sentence, story[:number])
        scores.append(names_something - faults)
    is_first_person = re.search(r"\b(I|[Ww]e|[Mm]y|[Oo]ur)\b", " ".join(story))
    return fmean(scores) + 0.2 * bool(is_first_person)


def chosen_splits(root: Path) -> dict[str, list[PhotoSequence]]:
    stories = [s for s in single_stories(root) if is_well_formed(s.stories[0])]
    albums = sorted({s.album for s in stories})[:HELD_OUT_ALBUMS]
    held_out = [next(s for s in stories if s.album == album) for album in albums]
    training, used = [], Counter(dict.fromkeys(albums, PER_ALBUM))
    for sequence in sorted(stories, key=quality, reverse=True):
        used[sequence.album] += 1
        if used[sequence.album] <= PER_ALBUM:
            training.append(sequence)
    return {"train": training[:STORIES], "val": held_out[2:], "test": held_out[:2]}


def write_as_vist(splits: dict[str, list[PhotoSequence]], folder: Path) -> None:
    for split, sequences in splits.items():
        sentences, descriptions = [], dict[str, object]()
        for number, sequence in enumerate(sequences):
            story = {"story_id": f"{split}{number}", "album_id": sequence.album}
            [told] = sequence.stories
            for order, (photo, text) in enumerate(zip(sequence.photos, told, strict=True)):
                entry = story | {"photo_flickr_id": photo.name, "text": text}
                sentences.append([entry | {"worker_arranged_photo_order": order}])
                described = entry | {"text": nearest_description(photo, text)}
                descriptions.setdefault(photo.name, [described])
        write_json(folder / f"sis/{split}.story-in-sequence.json", {"annotations": sentences})
        file = folder / f"dii/{split}.description-in-isolation.json"
        write_json(file, {"annotations": [*descriptions.values()]})


def ship(root: Path, run: Path) -> None:
    splits, folder, chosen = chosen_splits(root), SHIPPED_MODELS[NAME], Path(f"{run}_data")
    write_as_vist(splits, chosen)
    recipe = ["experiment=story_lora", "data=vist", f"data.root={chosen}", "scoring.meteor=false"]
    train_and_pack([*recipe, *SETTINGS], run, folder)

    test = ["data=vist", f"data.root={root}", "data.descriptions=people", "data.max_photos=200"]
    metrics = packed_metrics(folder, test, "test")
    card = report.story_card(NAME, load_model(folder), metrics, folder=NAME)
    template = Path(report.__file__).parent / "templates/shipped_narrator_card.md"
    write_text(folder / "README.md", render(template, card=card, stories=len(splits["train"])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vist", type=Path, metavar="VIST")
    parser.add_argument("--run", type=Path, default=Path("runs/shipped", NAME))
    options = parser.parse_args()
    ship(options.vist, options.run)


if __name__ == "__main__":
    main()
