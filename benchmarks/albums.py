"""A storyteller's grounding on albums of five unrelated test photos, from Flickr8k and COCO.

python benchmarks/albums.py MODEL COCO FLICKR8K [--albums 40] [--split test] [--out FOLDER]
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import tuwen
from tuwen.data.records import Record
from tuwen.data.stories import PhotoSequence
from tuwen.experiment.building import build
from tuwen.experiment.composition import ConfigLoader
from tuwen.metrics.grounding import Grounding
from tuwen.storytelling.evaluation import story_evaluator

PHOTOS, JUDGE = 5, "google/siglip2-base-patch16-224"


def photos_of(name: str, root: Path, split: str) -> list[Record]:
    config = ConfigLoader().compose([f"data={name}", f"data.root={root}"])
    photos: list[Record] = build("data", config.data).photos_of([split])[split]
    return photos


def albums_of(sets: list[list[Record]], count: int) -> list[PhotoSequence]:
    """Half of the photos are from each set. Their first captions stand for people's story.

    The photos keep no captions, which a storyteller would read as their descriptions.
    """
    shuffler = random.Random(0)
    photos = [photo for each in sets for photo in shuffler.sample(each, count * PHOTOS // 2)]
    shuffler.shuffle(photos)
    albums = [tuple(photos[n : n + PHOTOS]) for n in range(0, len(photos), PHOTOS)]
    return [
        PhotoSequence(
            str(number),
            tuple(replace(photo, captions=()) for photo in album),
            (tuple(photo.captions[0] for photo in album),),
        )
        for number, album in enumerate(albums)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("coco", type=Path, metavar="COCO")
    parser.add_argument("flickr8k", type=Path, metavar="FLICKR8K")
    parser.add_argument("--albums", type=int, default=40)
    parser.add_argument("--split", default="test")
    parser.add_argument("--out", type=Path, help="a folder for the stories")
    options = parser.parse_args()
    sets = [photos_of(n, getattr(options, n), options.split) for n in ("coco", "flickr8k")]
    albums = albums_of(sets, options.albums)
    evaluation = story_evaluator(
        tuwen.load(options.model, kind="storyteller"), albums, {}, meteor=False
    ).run()
    if options.out:
        evaluation.write_predictions(options.out)
    for name, value in Grounding(JUDGE)(evaluation.samples()).values.items():
        print(f"{name}: {value:.1f}")


if __name__ == "__main__":
    main()
