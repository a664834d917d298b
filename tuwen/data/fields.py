"""Which fields of a captions file are the photo, the text and the split, and what is left over."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from string import digits
from typing import Any, NamedTuple

from tuwen.data.cells import TEXT_KEYS, texts_in, unpacked
from tuwen.data.chats import exchanges, is_chat, plain_question
from tuwen.data.marks import Marks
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
# Any of the first kind could as well be the text. The second kind serve only where those lack.
_TEXTS = (
    "caption captions sentence sentences text",
    "prediction pred generatedcaption hypothesis response",
)
_WEAK_TEXTS = (
    "comment 描述 文本 说明 description report alttext alt raw captionstr annotationscaptions "
    "conversations messages suffix title"
)
_OTHER_ROLES = ["split", "story", "order", "album"]
_CHOSEN_ROLES = ["id", "keep", "drop", "ignore"]  # which a field has only if the user names it
QUESTION = "question"
# Beside one of these answers, a field of the second kind is what was asked.
_ANSWERS, _PROMPTS = "response suffix answer output", "query prefix prompt instruction"
COLUMNS = Columns(
    {
        "image": _IMAGES.split(),
        "caption": f"{_TEXTS[0]} {_WEAK_TEXTS} {_TEXTS[1]}".split(),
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
    """The part that each field of an entry plays."""

    images: list[str]
    captions: list[str]
    rivals: list[str]  # which could as well be the text
    marks: list[str]  # which may say that the row does not count
    others: dict[str, str]  # by role: the split, the id, and a story's
    languages: list[str]  # which name the text's
    question: str | None  # that the text answers


class FieldReader:
    """Turns entries into rows, and keeps account of the fields that it took and left."""

    def __init__(self, named: Named | None = None, unpack: bool = False) -> None:
        """`unpack` writes the photos that the file holds into the cache."""
        self.named: dict[str, list[str]] = {}
        self.add_names(named or {})
        self.marks = Marks(self.named.get("keep", ()), self.named.get("drop", ()))
        self.unpack = unpack
        self.layouts: dict[tuple[str, ...], Layout] = {}
        self.languages: dict[str, str] = {}
        self.taken: dict[str, dict[str, None]] = {"photo": {}, "text": {}, "split": {}}
        self.seen: dict[str, None] = {}  # every field's name

    def add_names(self, named: Named) -> None:
        """For the roles that have none yet."""
        for role, names in named.items():
            require_choice("A field's role", role, [*COLUMNS.names, *_CHOSEN_ROLES])
            if names is not None:
                each = [names] if isinstance(names, str | int) else names
                self.named.setdefault(role, [plain_name(str(name)) for name in each])
        self.ignored = self.named.get("ignore", [])
        known = {
            role: [name for name in self.named.get(role, usual) if name not in self.ignored]
            for role, usual in COLUMNS.names.items()
        }
        numbered = None if "caption" in self.named else "caption"
        self.columns = replace(COLUMNS, names=known, numbered=numbered)

    def layout(self, entry: Entry) -> Layout:
        if (names := tuple(entry.fields)) not in self.layouts:
            heeded = [name for name in names if plain_name(name) not in self.ignored]
            self.layouts[names] = self._find_layout(heeded, entry.place)
        return self.layouts[names]

    def parts(self, entry: Entry) -> list[Entry]:
        """An entry for each of its texts, where they have questions or marks of their own."""
        entry = self._with_named_fields(entry)
        (place, fields, beside), captions = entry, self.layout(entry).captions
        cell = unpacked(fields[captions[0]])
        if is_chat(cell):
            return [
                Entry(place, fields | {captions[0]: answer, QUESTION: question}, beside)
                for question, answer in exchanges(cell, place)
            ]
        inner = cell if isinstance(cell, list) else [cell]
        marks = [
            {k: x[k] for k in filter(self.marks.includes, x)} if isinstance(x, dict) else {}
            for x in inner
        ]
        if len(captions) > 1 or not any(marks):
            return [entry]
        pairs = zip(inner, marks, strict=True)
        return [Entry(place, fields | {captions[0]: each} | own, beside) for each, own in pairs]

    def mark(self, entry: Entry) -> str | None:
        """The field which says that this entry does not count."""
        (place, fields, _), marks = entry, self.layout(entry).marks
        return next((n for n in marks if self.marks.leaves_out(n, fields[n], place)), None)

    def question(self, entry: Entry) -> str | None:
        name = self.layout(entry).question
        return plain_question(str(entry.fields[name] or "")) if name else None

    def rows(self, entry: Entry) -> Iterator[Row]:
        (place, fields, _), layout = entry, self.layout(entry)
        given = [fields[name] for name in layout.captions]
        texts = [
            text for cell in [c for c in given if c] or given[:1] for text in texts_in(cell, place)
        ]
        for rival in layout.rivals:
            require(
                not fields[rival] or fields[rival] in [*given, *texts],
                f"{place}: both {layout.captions[0]} and {rival} could be the text. {HOW_TO_NAME}",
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
            name = given_name(fields[source] if source != holder and len(photos) == 1 else photo)
            if is_stored(photo):
                made_up, others["stored"] = stored_file(photo, place, self.unpack)
                name = made_up if name in (None, "") else name
            yield from (Row(_name(name, place), text, place, **others) for text in texts)

    def account(self) -> str:
        used = {*self.taken["photo"]}
        for layout in self.layouts.values():
            used |= {*layout.captions, *layout.marks, *layout.others.values()}
            used |= {layout.question} if layout.question else set()
        used |= {f"{name}.{key}" for name in self.taken["text"] for key in TEXT_KEYS}
        used |= {name.rpartition(".")[0] for name in self.seen}  # its own fields stand for it
        taken = [f"{role}: {', '.join(names)}" for role, names in self.taken.items() if names]
        left = [name for name in self.seen if name not in used]
        more = [f"and {len(left) - SHOWN_FIELDS:,} more"] * (len(left) > SHOWN_FIELDS)
        shown = ", ".join([*(f"{name:.60}" for name in left[:SHOWN_FIELDS]), *more])
        return "; ".join([*taken, *[f"not used: {shown}"] * bool(left)])

    def require_named_fields(self, file: object) -> None:
        """A mark may be lacking in some entries, but a name that none has is a slip."""
        present = {plain_name(name) for names in (self.seen, *self.layouts) for name in names}
        present |= {QUESTION}  # which stands for whatever field asks
        for role, names in self.named.items():
            lacking = ", ".join(name for name in names if name not in present)
            require(
                not lacking,
                f"{file} has no field {lacking} for the role {role}. It has: "
                f"{', '.join(self.seen) or 'none, since its layout is fixed':.600}.",
            )

    def _with_named_fields(self, entry: Entry) -> Entry:
        """Those around it and inside it become its own."""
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
            lacking = ", ".join(name for name in chosen if name not in plain)
            require(
                not lacking or role in ("keep", "drop", "ignore"),
                f"{place} has no field {lacking} to be its {role}. It has: "
                f"{', '.join(self.seen):.600}.",
            )
        captions = [plain[name] for name in self.named.get("caption", ())] or [
            name for role, name in found.items() if role.startswith("caption")
        ]
        alike = " ".join(_TEXTS).split()
        alike += _WEAK_TEXTS.split() * (plain_name(captions[0]) in _WEAK_TEXTS.split())
        rivals = [
            n for key, n in plain.items() if key.rstrip(digits) in alike and n not in captions
        ]
        marks = list(filter(self.marks.includes, names))
        others = {role: found[role] for role in _OTHER_ROLES if role in found}
        ids = [plain[key] for key in self.named.get("id", _IDS.split()) if key in plain]
        if ids and ("id" in self.named or "image" not in self.named):
            others["id"] = ids[0]
        self.taken["text"] |= dict.fromkeys(captions)
        self.taken["split"] |= dict.fromkeys(filter(None, [found.get("split")]))
        images = [plain[key] for key in self.columns.names["image"] if key in plain]
        languages = [plain[key] for key in ("lang", "language", "语言") if key in plain]
        rivals = [] if "caption" in self.named else rivals
        asking = [QUESTION, *_PROMPTS.split() * (plain_name(captions[0]) in _ANSWERS.split())]
        questions = [plain[key] for key in asking if key in plain and plain[key] not in captions]
        question = questions[0] if questions and QUESTION not in self.ignored else None
        return Layout(images, captions, rivals, marks, others, languages, question)


def _photo_field(candidates: Sequence[str], entry: Entry) -> str:
    """A file's name beats an address or a number."""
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


def _name(value: Any, place: str) -> str:
    if isinstance(value, float) and value.is_integer():  # an id that has been through pandas
        value = int(value)
    if value in (None, ""):
        raise UserError(f"{place} names no image. Name it on every row.")
    if type(value) not in (str, int) or not str(value).strip():
        raise UserError(f"{place}: an image is named by text or a whole number, not {value!r:.60}.")
    return str(value).strip()
