"""Which photo a candidate's bare number means: 6 may be `6.tif`, or the one whose `imgid` is 6."""

from collections.abc import Mapping, Sequence

from tuwen.data.records import PhotoColumns, Row
from tuwen.data.tables import plain_name
from tuwen.errors import UserError, listing, require
from tuwen.vision.photo_names import name_forms

BY_NAME = "the file's name"
_COCO_IDS = ("imageid", "cocoid")
_OTHER_IDS = ("imgid", "id", "photoid")


def numbered_by(
    candidates: Sequence[Row],
    references: Sequence[Row],
    columns: Mapping[str, PhotoColumns],
    name_field: str,
) -> tuple[str, list[Row]] | None:
    """If the numbers are ambiguous: the field that they mean, and the renamed candidates.

    COCO's results define their `image_id`. Otherwise a field is accepted only if it alone matches
    the candidates to exactly the photos of a split, or of the whole file.
    """
    numbers = [row.image for row in candidates]
    if not all(map(str.isdecimal, numbers)):
        return None
    ids = {row.id for row in references}
    if all(row.id and row.id in ids for row in candidates):
        return None
    matches = {
        field: photos
        for field, known in _photos_by_number(references, columns).items()
        if known.keys() >= set(numbers)
        and len(set(photos := [known[number] for number in numbers])) == len(set(numbers))
    }
    is_agreed = len(set(map(tuple, matches.values()))) == 1
    if not matches or (is_agreed and any(plain_name(f) not in _OTHER_IDS for f in matches)):
        return None
    splits: dict[str | None, set[str]] = {}
    for row in references:
        splits.setdefault(row.split, set()).add(row.image)
    full_sets = [*splits.values(), set[str]().union(*splits.values())]
    whole = {tuple(photos): field for field, photos in matches.items() if set(photos) in full_sets}
    # A plain `id` may be a row's number in both files, so that nothing shows it to be the photo's.
    if len(whole) != 1 or plain_name(field := next(iter(whole.values()))) == "id":
        raise UserError(_ambiguity_message(candidates, matches, name_field))
    pairs = zip(candidates, matches[field], strict=True)
    return field, [row._replace(image=photo, id=None) for row, photo in pairs]


def by_chosen_id(candidates: Sequence[Row], references: Sequence[Row]) -> list[Row]:
    """Once the user has named the references' id, no number is taken for a file's name."""
    photos: dict[str | None, str] = {}
    for row in references:
        require(
            not row.id or photos.setdefault(row.id, row.image) == row.image,
            f"{row.place}: two photos have the id {row.id}. Name another field as the id.",
        )
    for row in candidates:
        require(
            row.image in photos or not row.image.isdecimal(),
            f"{row.place}: no reference has the id {row.image}. Name another field as the id.",
        )
    return [row._replace(image=photos.get(row.image, row.image)) for row in candidates]


def _photos_by_number(
    references: Sequence[Row], columns: Mapping[str, PhotoColumns]
) -> dict[str, dict[str, str]]:
    """For each id field, the photo of each number. A number that two photos share is dropped."""
    found: dict[str, dict[str, set[str]]] = {}
    for photo in dict.fromkeys(row.image for row in references):
        own = columns.get(photo, {})
        has_coco_id = any(plain_name(field) in _COCO_IDS for field in own)
        known = _COCO_IDS if has_coco_id else _OTHER_IDS  # COCO's `id` is an annotation's
        numbers = {field: own[field] for field in own if plain_name(field) in known}
        for field, values in (numbers | {BY_NAME: [*name_forms(photo)]}).items():
            for value in values:
                found.setdefault(field, {}).setdefault(value, set()).add(photo)
    return {
        field: {number: min(photos) for number, photos in each.items() if len(photos) == 1}
        for field, each in found.items()
    }


def _ambiguity_message(
    candidates: Sequence[Row], matches: Mapping[str, Sequence[str]], name_field: str
) -> str:
    differing = (
        n for n, meant in enumerate(zip(*matches.values(), strict=True)) if len({*meant}) > 1
    )
    row = next(differing, 0)
    choices = [
        f"{photos[row]}, by {field}: --reference-field "
        + (f"image={name_field}" if field == BY_NAME else f"id={field}")
        for field, photos in matches.items()
    ]
    return (
        f"{candidates[row].place}: the files do not say which photo {candidates[row].image} is. "
        f"Choose what the candidates' numbers mean:\n{listing(choices)}"
    )
