"""sweep.json: which job has which folder, so that a sweep can be run again, or grow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Self
from uuid import uuid4

from filelock import FileLock

from tuwen.errors import UserError, require
from tuwen.storage.files import read_json, write_json

INDEX, FORMAT_VERSION = "sweep.json", 1


@dataclass
class Job:
    folder: str  # within the sweep's
    seed: int
    overrides: dict[str, str]  # all of them, since one that is fixed now may be swept later
    failure: str | None = None  # the reason, in a line


@dataclass
class SweepIndex:
    folder: Path
    id: str = field(default_factory=lambda: uuid4().hex[:8])
    keys: list[str] = field(default_factory=list)  # every setting that was ever swept here
    jobs: list[Job] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (file := folder / INDEX).exists():
            return cls(folder)
        stored = read_json(file)
        try:
            require(stored["format_version"] <= FORMAT_VERSION, f"{file} needs a later tuwen.")
            return cls(folder, stored["id"], stored["keys"], [Job(**job) for job in stored["jobs"]])
        except (KeyError, TypeError):
            raise UserError(f"{file} is not as tuwen wrote it. Restore it, or move it.") from None

    @classmethod
    @contextmanager
    def editing(cls, folder: Path) -> Iterator[Self]:
        """Locked, since a cluster's jobs start and end at the same time."""
        with FileLock(folder / f".lock-{INDEX}"):
            yield (index := cls.read(folder))
            stored = {"id": index.id, "keys": index.keys, "jobs": list(map(asdict, index.jobs))}
            write_json(folder / INDEX, {"format_version": FORMAT_VERSION, **stored})

    @property
    def name(self) -> str:
        return f"{self.folder.name}-{self.id}"

    def has_started(self, job: Job) -> bool:
        return (self.folder / job.folder / "config.yaml").exists()

    def swept(self, overrides: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in overrides.items() if key in self.keys}

    def seeds_of(self, overrides: dict[str, str]) -> list[Job]:
        return [job for job in self.jobs if self.swept(job.overrides) == self.swept(overrides)]

    def most_like(self, job: Job) -> Job | None:
        """The started job that shares the most overrides with this one."""
        started = filter(self.has_started, self.jobs)
        return max(
            started, key=lambda o: len(o.overrides.items() & job.overrides.items()), default=None
        )

    def title(self, job: Job) -> str:
        values = self.swept(job.overrides) | {"seed": job.seed}
        return f"Job {job.folder} ({' '.join(f'{key}={value}' for key, value in values.items())})"

    def job_for(self, seed: int, overrides: dict[str, str], preferred_folder: str) -> Job:
        """The job that had these values before, or a new one in a folder that no other has."""
        for job in self.seeds_of(overrides):
            if job.seed == seed:
                return job
        taken = {job.folder for job in self.jobs}
        names = chain([preferred_folder], map(str, count()))
        self.jobs.append(Job(next(name for name in names if name not in taken), seed, overrides))
        return self.jobs[-1]


def swept_values(run: Path) -> dict[str, str]:
    """What sets this run apart in its sweep, if it is a job of one."""
    for folder in run.parents:  # hydra.sweep.subdir may be several folders deep
        with suppress(UserError, OSError):  # another program's sweep.json
            index = SweepIndex.read(folder)
            for job in index.jobs:
                if folder / job.folder == run:
                    return index.swept(job.overrides)
    return {}
