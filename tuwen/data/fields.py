"""Deciding which fields of a captions file hold the photo, the text and the split."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from string import digits
from typing import NamedTuple

from tuwen.data.cells import TEXT_KEYS, captions_in, unpacked
from tuwen.data.chats import is_chat, plain_question, question_answers
from tuwen.data.flags import RowFlags
from tuwen.data.nested_fields import all_fields
from tuwen.data.records import Row
from tuwen.data.stored_photos import given_name, is_stored, stored_file
from tuwen.data.tables import Columns, Entry, plain_name
from tuwen.errors import UserError, require, require_choice
from tuwen.vision.photos import PHOTO_SUFFIXES

Named = Mapping[str, str | Sequence[str] | None]  # by role, the fields that the user chose

SHOWN_FIELDS = 60
HOW_TO_NAME = (
    "Name the fields: data.fields.image=NAME data.fields.caption=NAME in training, and "
    "--reference-field or --candidate-field caption=NAME in `tuwen score`."
)
_IDS = "imageid cocoid"
_IMAGES = (
    "image filename imagename imagepath file photo 图片 圖片 文件名 檔名 图像 img imgpath "
    f"imagefile imagefilename images filepath path picture captioning {_IDS}"
)
# Two different texts under these names are ambiguous. A fallback never competes with _TEXTS.
_TEXTS = "caption captions sentence sentences text"
_PREDICTIONS = "prediction pred generatedcaption hypothesis response"
_FALLBACK_TEXTS = (
    "comment 描述 文本 说明 description report alttext alt raw captionstr annotationscaptions "
    "conversations messages suffix title"
)
_OTHER_ROLES = ["split", "story", "order", "album"]
_CHOSEN_ROLES = ["id", "keep", "drop", "ignore"]  # which a field has only if the user names it
QUESTION = "question"
# When the caption field is one of _ANSWERS, a field in _PROMPTS is its question.
_ANSWERS, _PROMPTS = "response suffix answer output", "query prefix prompt instruction"
COLUMNS = Columns(
    {
        "image": _IMAGES.split(),
        "caption": f"{_TEXTS} {_FALLBACK_TEXTS} {_PREDICTIONS}".split(),
        "split": ["split", "set", "subset", "划分"],
        "story": ["story", "storyid"],
        "order": ["order"],
        "album": ["album", "albumid"],
    },
    required=2,
    numbered="caption",
    advice=HOW_TO_NAME,
)


class Layout(NamedTuple):
    """The role of each field of an entry."""

    images: list[str]
    captions: list[str]
    other_texts: list[str]  # fields that could equally be the caption
    flags: list[str]  # fields that may exclude the row
    others: dict[str, str]  # by role: split, id, story, order and album
    languages: list[str]  # fields that give the caption's language
    question: str | None  # the field with the question that the caption answers


class FieldReader:
    """Turns entries into rows, and records which fields it used."""

    def __init__(
        self, named: Named | None = None, unpack: bool = False, texts: Sequence[str] = ()
    ) -> None:
        """`unpack` writes embedded photos to the cache. `texts` go before a caption's names."""
        self.usual = COLUMNS.names | {"caption": [*texts, *COLUMNS.names["caption"]]}
        self.named: dict[str, list[str]] = {}
        self.add_names(named or {})
        self.flags = RowFlags(self.named.get("keep", ()), self.named.get("drop", ()))
        self.unpack = unpack
        self.layouts: dict[tuple[str, ...], Layout] = {}
        self.languages: dict[str, str] = {}
        self.taken: dict[str, dict[str, None]] = {"photo": {}, "text": {}, "split": {}}
        self.seen: dict[str, None] = {}  # every field's name

    def add_names(self, named: Named) -> None:
        """Name the fields of the roles that are not named yet."""
        for role, names in named.items():
            require_choice("A field's role", role, [*COLUMNS.names, *_CHOSEN_ROLES])
            if names is not None:
                each = [names] if isinstance(names, str | int) else names
                self.named.setdefault(role, [plain_name(str(name)) for name in each])
        self.ignored = self.named.get("ignore", [])
        known = {
            role: [name for name in self.named.get(role, usual) if name not in self.ignored]
            for role, usual in self.usual.items()
        }
        numbered = None if "caption" in self.named else "caption"
        self.columns = replace(COLUMNS, names=known, numbered=numbered)

    def layout(self, entry: Entry) -> Layout:
        if (names := tuple(entry.fields)) not in self.layouts:
            considered = [name for name in names if plain_name(name) not in self.ignored]
            self.layouts[names] = self._find_layout(considered, entry.place)
        return self.layouts[names]

    def parts(self, entry: Entry) -> list[Entry]:
        """Split an entry whose captions each have their own question or flags."""
        entry = self._with_named_fields(entry)
        (place, fields, context), captions = entry, self.layout(entry).captions
        cell = unpacked(fields[captions[0]])
        if is_chat(cell):
            return [
                Entry(place, fields | {captions[0]: answer, QUESTION: question}, context)
                for question, answer in question_answers(cell, place)
            ]
        inner = cell if isinstance(cell, list) else [cell]
        flags = [
            {k: x[k] for k in filter(self.flags.is_flag, x)} if isinstance(x, dict) else {}
            for x in inner
        ]
        if len(captions) > 1 or not any(flags):
            return [entry]
        pairs = zip(inner, flags, strict=True)
        return [Entry(place, fields | {captions[0]: each} | own, context) for each, own in pairs]

    def flag(self, entry: Entry) -> str | None:
        """The field that excludes this entry, if any."""
        (place, fields, _), flags = entry, self.layout(entry).flags
        return next((n for n in flags if self.flags.excludes(n, fields[n], place)), None)

    def question(self, entry: Entry) -> str | None:
        name = self.layout(entry).question
        return plain_question(str(entry.fields[name] or "")) if name else None

    def rows(self, entry: Entry) -> Iterator[Row]:
        (place, fields, _), layout = entry, self.layout(entry)
        given = [fields[name] for name in layout.captions]
        filled = [cell for cell in given if cell] or given[:1]
        texts = [text for cell in filled for text in captions_in(cell, place)]
        for other in layout.other_texts:
            require(
                not fields[other] or fields[other] in [*given, *texts],
                f"{place}: both {layout.captions[0]} and {other} could be the text. {HOW_TO_NAME}",
            )
        for name in layout.languages:
            language = str(fields[name] or "").strip().lower()
            first = self.languages.setdefault(name, language) if language else language
            require(
                language == first,
                f"{place}: {name} is {language} here and {first} before. Keep one language in a "
                f"file, or mix them with data.fields.ignore={name} (--reference-field "
                f"ignore={name} in `tuwen score`).",
            )
        others = {
            role: _name(fields[name], place) if role == "id" else str(fields[name])
            for role, name in layout.others.items()
            if fields[name] not in (None, "")
        }
        source = _photo_field(layout.images, entry)
        holder = next((name for name in layout.images if is_stored(fields[name])), source)
        photos = fields[holder] if isinstance(fields[holder], list) else [fields[holder]]
        require(
            len(photos) == 1 or (photos and "split" in others),
            f"{place} has {len(photos)} pictures for one text. Give it one, or a split, so that "
            "they stay together.",
        )
        self.taken["photo"] |= dict.fromkeys([holder, source])
        for photo in photos:
            image = given_name(fields[source] if source != holder and len(photos) == 1 else photo)
            if is_stored(photo):
                hash_name, others["stored"] = stored_file(photo, place, self.unpack)
                image = hash_name if image in (None, "") else image
            yield from (Row(_name(image, place), text, place, **others) for text in texts)

    def summary(self) -> str:
        used = {*self.taken["photo"]}
        for layout in self.layouts.values():
            used |= {*layout.captions, *layout.flags, *layout.others.values()}
            used |= {layout.question} if layout.question else set()
        used |= {f"{name}.{key}" for name in self.taken["text"] for key in TEXT_KEYS}
        used |= {name.rpartition(".")[0] for name in self.seen}  # its own fields stand for it
        taken = [f"{role}: {', '.join(names)}" for role, names in self.taken.items() if names]
        left = [name for name in self.seen if name not in used]
        more = [f"and {len(left) - SHOWN_FIELDS:,} more"] * (len(left) > SHOWN_FIELDS)
        shown = ", ".join([*(f"{name:.60}" for name in left[:SHOWN_FIELDS]), *more])
        return "; ".join([*taken, *[f"not used: {shown}"] * bool(left)])

    def require_named_fields(self, file: object) -> None:
        """Some entries may lack a named field, but a name that no entry has is a typo."""
        present = {plain_name(name) for names in (self.seen, *self.layouts) for name in names}
        present |= {QUESTION}  # a chat has a question but no such field
        for role, names in self.named.items():
            missing = ", ".join(name for name in names if name not in present)
            require(
                not missing,
                f"{file} has no field {missing} for the role {role}. It has: "
                f"{', '.join(self.seen) or 'none, since its layout is fixed':.600}.",
            )

    def _with_named_fields(self, entry: Entry) -> Entry:
        """Lift the context and nested fields that the user named into the entry's own."""
        every = all_fields(entry)
        self.seen |= dict.fromkeys([*entry.fields, *every])
        if not self.named or len(every) == len(entry.fields):
            return entry
        wanted = {name for role, names in self.named.items() if role != "ignore" for name in names}
        wanted -= set(map(plain_name, entry.fields))
        more = {name: cell for name, cell in every.items() if plain_name(name) in wanted}
        return entry._replace(fields=entry.fields | more)

    def _find_layout(self, names: Sequence[str], place: str) -> Layout:
        found = {role: names[n] for role, n in self.columns.find(names, place).items()}
        require(
            found,
            f'{place} is not of the form {{"image": "a.jpg", "caption": "..."}}: its fields are '
            f"{', '.join(self.seen) or 'none':.600}. {HOW_TO_NAME}",
        )
        plain = {plain_name(name): name for name in names}
        for role, chosen in self.named.items():
            missing = ", ".join(name for name in chosen if name not in plain)
            require(
                not missing or role in ("keep", "drop", "ignore"),
                f"{place} has no field {missing} to be its {role}. It has: "
                f"{', '.join(self.seen):.600}.",
            )
        captions = [plain[name] for name in self.named.get("caption", ())] or [
            name for role, name in found.items() if role.startswith("caption")
        ]
        other_texts = [] if "caption" in self.named else _competing_texts(captions, plain)
        flags = list(filter(self.flags.is_flag, names))
        others = {role: found[role] for role in _OTHER_ROLES if role in found}
        ids = [plain[key] for key in self.named.get("id", _IDS.split()) if key in plain]
        if ids and ("id" in self.named or "image" not in self.named):
            others["id"] = ids[0]
        self.taken["text"] |= dict.fromkeys(captions)
        self.taken["split"] |= dict.fromkeys(filter(None, [found.get("split")]))
        images = [plain[key] for key in self.columns.names["image"] if key in plain]
        languages = [plain[key] for key in ("lang", "language", "语言") if key in plain]
        prompts = _PROMPTS.split() if plain_name(captions[0]) in _ANSWERS.split() else []
        questions = [plain[key] for key in (QUESTION, *prompts) if key in plain]
        questions = [name for name in questions if name not in captions]
        question = questions[0] if questions and QUESTION not in self.ignored else None
        return Layout(images, captions, other_texts, flags, others, languages, question)


def _competing_texts(captions: Sequence[str], by_plain_name: Mapping[str, str]) -> list[str]:
    known = f"{_TEXTS} {_PREDICTIONS}".split()
    if plain_name(captions[0]) in _FALLBACK_TEXTS.split():
        known += _FALLBACK_TEXTS.split()
    texts = (name for key, name in by_plain_name.items() if key.rstrip(digits) in known)
    return [name for name in texts if name not in captions]


def _photo_field(candidates: Sequence[str], entry: Entry) -> str:
    """The field that names the photo. A file name is preferred to a URL or an id."""
    if len(candidates) == 1:
        return candidates[0]
    given = {name: given_name(entry.fields[name]) for name in candidates}
    paths = {name: str(path).replace("\\", "/").lower() for name, path in given.items()}
    files = {
        name: path.rpartition("/")[2]
        for name, path in paths.items()
        if PurePosixPath(path).suffix in PHOTO_SUFFIXES and "://" not in path
    }
    if len(set(files.values())) > 1:
        raise UserError(
            f"{entry.place}: any of {', '.join(files)} could be the photo. {HOW_TO_NAME}"
        )
    not_folders = [name for name in candidates if plain_name(name) not in ("filepath", "path")]
    return next(iter([*files, *not_folders, *candidates]))


def _name(value: object, place: str) -> str:
    if isinstance(value, float) and value.is_integer():  # an id that has been through pandas
        value = int(value)
    if value in (None, ""):
        raise UserError(f"{place} names no image. Name it on every row.")
    if type(value) not in (str, int) or not str(value).strip():
        raise UserError(f"{place}: an image is named by text or a whole number, not {value!r:.60}.")
    return str(value).strip()
