"""Running jobs on a captioner, a storyteller or a painter, so that one's failure is its own."""

import io
import secrets
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from PIL import Image

from tuwen.errors import UserError
from tuwen.serving.jobs import Job, Picture, PictureJob, Refusal, Result, Text, TextJob
from tuwen.serving.settings import ModelSettings
from tuwen.storage.loading import load_model, loader_of
from tuwen.storage.model_folder import describe_model
from tuwen.storage.pictures import png_metadata
from tuwen.vision.photos import BadPhotoError, load_photo

if TYPE_CHECKING:
    from tuwen.captioning.pipeline import Captioner
    from tuwen.painting.pipeline import Painter
    from tuwen.storytelling.pipeline import Storyteller

M = TypeVar("M")
J = TypeVar("J", bound=Job)
T = TypeVar("T", "Captioner", "Storyteller")


@dataclass
class Runner(Generic[M, J]):
    model: M
    settings: ModelSettings

    job_type: ClassVar[type[Job]]
    use: ClassVar[str]  # what a request of another type is told

    def results(self, jobs: Mapping[str, J]) -> Iterator[tuple[str, Result]]:
        """Each job's result, by its id, as soon as it is known."""
        batches: dict[object, dict[str, J]] = {}
        for name, job in jobs.items():
            try:
                _require_wanted(job)
                if not isinstance(job, self.job_type):
                    raise Refusal(404, self.use)
                job = self.checked(job)
                batches.setdefault(self.batch_key(job), {})[name] = job
            except Exception as error:
                yield name, _refusal(error, job)
        for batch in batches.values():
            yield from zip(batch, self._isolated([*batch.values()]), strict=True)

    def checked(self, job: J) -> J:
        """With the server's defaults. It refuses what it can before a batch is spent on it."""
        return job if job.seed is not None else replace(job, seed=self.settings.seed)

    def batch_key(self, job: J) -> object:
        """Jobs with equal keys run in one call."""
        return job.ticket

    def run(self, jobs: Sequence[J]) -> Sequence[Result]:
        raise NotImplementedError

    def warm_up(self, folder: Path) -> None:
        """Downloads and wrong settings then come before the first request."""

    def _isolated(self, jobs: Sequence[J]) -> Sequence[Result]:
        try:
            if len(jobs) == 1:
                _require_wanted(jobs[0])
            return self.run(jobs)
        except Exception as error:
            if len(jobs) == 1:
                return [_refusal(error, jobs[0])]
        # Outside the handler, whose traceback holds the tensors of a batch that did not fit.
        return [result for job in jobs for result in self._isolated([job])]


class TextRunner(Runner[T, TextJob]):
    job_type = TextJob

    def checked(self, job: TextJob) -> TextJob:
        for photo in job.photos:
            load_photo(photo, at_least=8)
        if self.settings.ignore_prompts:
            job = replace(job, prompt=None, tiling=None)
        return super().checked(job)

    def warm_up(self, folder: Path) -> None:
        if (self.settings.steps, self.settings.guidance, self.settings.size) != (None,) * 3:
            raise UserError("--steps, --guidance and --size are for a pipeline of diffusers.")
        if self.settings.prompt is not None or self.settings.tiling is not None:
            self.model = self.model.prompted(self.settings.prompt, self.settings.tiling)
        Image.new("RGB", (64, 64), "grey").save(photo := folder / "grey.png")
        self.run([TextJob(photo, photos=[photo])])

    def model_for(self, job: TextJob) -> T:
        if job.prompt is None and job.tiling is None:
            return self.model
        try:
            return self.model.prompted(job.prompt, job.tiling)
        except UserError:
            if job.prompt and not self._takes("Describe it.", None):
                unread = "text"
            elif job.tiling and not self._takes(None, True):
                unread = "high detail"
            else:
                raise
        remedy = "Leave it out, or start the server with --ignore-prompts."
        raise Refusal(400, f"This model takes no {unread}. {remedy}", "messages")

    def search_for(self, job: TextJob) -> dict[str, Any]:
        """The job's settings over the server's. max_tokens only lowers the server's limit."""
        search = self.model.search.changed(**self.settings.search).changed(**job.search)
        if job.max_tokens:
            each = job.max_tokens // len(job.photos)  # a story's limit is for each sentence
            if not each:
                raise Refusal(400, "max_tokens must allow a token for each photo.", "max_tokens")
            search = search.changed(max_length=min(each, search.max_length))
        own = vars(self.model.search)
        return {name: value for name, value in vars(search).items() if value != own[name]}

    def samples(self, search: Mapping[str, object]) -> bool:
        return bool(search.get("sample", self.model.search.sample))

    def _takes(self, prompt: str | None, tiling: bool | None) -> bool:
        try:
            self.model.prompted(prompt, tiling)
        except UserError:
            return False
        return True


class CaptionRunner(TextRunner["Captioner"]):
    use = "This model is a captioner. Send it a photo at /v1/chat/completions."

    def checked(self, job: TextJob) -> TextJob:
        if len(job.photos) > 1:
            message = (
                f"A captioner takes one photo, not {len(job.photos)}. Send a request for each."
            )
            raise Refusal(400, message, "messages")
        return super().checked(job)

    def batch_key(self, job: TextJob) -> object:
        search = self.search_for(job)
        return repr([job.prompt, job.tiling, search, self.samples(search) and job.seed])

    def search_for(self, job: TextJob) -> dict[str, Any]:
        search = super().search_for(job) | {"n_best": job.count}
        if not self.samples(search) and "beam_size" not in job.search:
            beams = search.get("beam_size", self.model.search.beam_size)
            search["beam_size"] = max(beams, job.count)
        return search

    def run(self, jobs: Sequence[TextJob]) -> list[Result]:
        first, photos = jobs[0], [job.photos[0] for job in jobs]
        search = self.search_for(first)
        found = self.model_for(first).candidates(photos, len(photos), first.seed, **search)
        return [[Text(c.text, len(c.words), c.is_cut) for c in captions] for captions in found]


class StoryRunner(TextRunner["Storyteller"]):
    use = "This model is a storyteller. Send it photos at /v1/chat/completions."

    def run(self, jobs: Sequence[TextJob]) -> list[Result]:
        (job,) = jobs
        model, search, first = self.model_for(job), self.search_for(job), _seed_of(job)
        if job.count > 1 and not self.samples(search):
            raise Refusal(400, "Several stories need sampling. Set a temperature above 0.", "n")
        texts = []
        for seed in range(first, first + job.count):
            _require_wanted(job)
            story = model.story(job.photos, seed, **search)
            words = sum(len(sentence.split()) for sentence in story.sentences)
            told_by = seed if self.samples(search) else None
            texts.append(Text(story.text, words, bool(story.cut), told_by))
        return [texts]


class PictureRunner(Runner["Painter", PictureJob]):
    job_type = PictureJob
    use = "This model is a painter. Send it a prompt at /v1/images/generations."

    def warm_up(self, folder: Path) -> None:
        settings = self.settings
        if settings.search or settings.prompt or settings.tiling or settings.ignore_prompts:
            raise UserError("A painter takes no search setting, --prompt or --ignore-prompts.")
        self.model = self.model.with_sampling(settings.steps, settings.guidance, settings.size)

    def run(self, jobs: Sequence[PictureJob]) -> list[Result]:
        (job,) = jobs
        painter, prompt = self._drawing_at(job.size), job.prompt or ""
        pictures = []
        for picture in painter.pictures(prompt, _seed_of(job), job.count, job.truncation):
            _require_wanted(job)
            if job.size not in ("auto", size := f"{picture.width}x{picture.height}"):
                raise _size_refusal(size, job.size)  # a pipeline of diffusers may round it
            pictures.append(picture)
        unknown = [word for word, is_known in painter.words(prompt) if not is_known]
        words = {"unknown_words": unknown, "cut": painter.unread_words(prompt)}
        about = {name: found for name, found in words.items() if found}
        return [[Picture(_file(p, job), size, {"seed": p.info["seed"], **about}) for p in pictures]]

    def _drawing_at(self, size: str) -> "Painter":
        try:
            return self.model if size == "auto" else self.model.with_sampling(size=size)
        except UserError:
            if size != (own := f"{self.model.image_size}x{self.model.image_size}"):
                raise _size_refusal(own, size) from None
            return self.model


_RUNNERS = {"captioner": CaptionRunner, "storyteller": StoryRunner, "painter": PictureRunner}


def load_runner(settings: ModelSettings, folder: Path) -> Runner[Any, Any]:
    """`folder` takes the files of its warm-up."""
    name, allow_custom_code = settings.model, settings.allow_custom_code
    kind = settings.kind or loader_of(describe_model(name)[1], allow_custom_code).kind
    if kind not in _RUNNERS:
        raise UserError(f"{name} is a {kind}. Only these are served: {', '.join(_RUNNERS)}.")
    model = load_model(
        name, settings.device, allow_custom_code, settings.precision, kind, settings.device_map
    )
    (runner := _RUNNERS[kind](model, settings)).warm_up(folder)
    return runner


def _require_wanted(job: Job) -> None:
    if not job.ticket.exists():
        raise Refusal(499, "The client has left.")


def _size_refusal(drawn: str, asked: str) -> Refusal:
    message = f"This model draws at {drawn}, not {asked:.20}. Ask for that size, or for auto."
    return Refusal(400, message, "size", "unsupported_value")


def _seed_of(job: Job) -> int:
    """With no seed, asking again gives another result, as OpenAI's clients expect."""
    return secrets.randbits(31) if job.seed is None else job.seed


def _file(picture: Image.Image, job: PictureJob) -> bytes:
    is_png = job.format == "png"
    options = {"pnginfo": png_metadata(picture)} if is_png else {"quality": job.quality}
    picture.save(file := io.BytesIO(), job.format, **options)
    return file.getvalue()


def _refusal(error: Exception, job: Job) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if not isinstance(error, UserError):
        traceback.print_exception(error)
        return Refusal(500, "The model failed on this request. The server's log has the cause.")
    message = str(error).replace(str(job.ticket.with_name("p")), "P")  # "Photo 2", with no path
    if isinstance(error, BadPhotoError):
        return Refusal(400, f"{message}.", "messages", "invalid_image")
    return Refusal(400, message)
