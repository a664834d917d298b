"""What decides a result, besides the settings themselves: weights, files and the user's code.

Runs, tables, evaluations and unfinished caption files all compare what this gives.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import tuwen
from tuwen.storage.model_folder import DESCRIPTION, describe_model
from tuwen.storage.model_hub import TRANSFORMERS_CONFIG, is_repository_id
from tuwen.storage.own_sources import code_fingerprints, model_code_fingerprints, module_fingerprint
from tuwen.storage.stages import cached_each, file_fingerprint, fingerprint

TRAINING_PHOTOS = "training_photos.json"
CODE = "the code of "
_MODEL_FILES = (".json", ".safetensors", ".jinja", ".model", ".txt", ".bin", ".py")
_FEATURE_FILES, _SAMPLED_FILES = (".npy", ".npz", ".tsv"), 32


def input_fingerprints(settings: Mapping[str, object]) -> dict[str, str]:
    """Fingerprints of the code, the files and the starting model that these settings name."""
    inputs = {CODE + name: found for name, found in code_fingerprints(_classes(settings)).items()}
    for name, value in _with_each_file(settings):
        if not isinstance(value, str):
            continue
        if name == "init_from":
            inputs["the weights of init_from"] = _hash_folder(
                describe_model(value)[0], ".safetensors"
            )
        elif name.startswith("data."):  # which has its own fingerprint
            continue
        elif _names_a_file(value):
            inputs[f"the file of {name}"] = _hash_file(Path(value).expanduser())
        elif files := _weights_and_features(value):
            inputs[f"the folder of {name}"] = _hash_sample(files)
    return inputs


def model_code(settings: Mapping[str, object]) -> dict[str, dict[str, str]]:
    """Our modules and networks, under our version: an edit changes them, and an upgrade both."""
    found = model_code_fingerprints(_classes(settings))
    return {tuwen.__version__: {CODE + module: each for module, each in found.items()}}


def changed_inputs(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Code that `now` omits, such as an edit that was committed since, is fingerprinted again."""
    code = [name for name in before if name.startswith(CODE)]
    current = {name: module_fingerprint(name.removeprefix(CODE)) for name in code} | dict(now)
    return [name for name, found in current.items() if before.get(name) != found]


def model_fingerprint(path: str | os.PathLike[str], **settings: object) -> str:
    """Identifies a stored model and the settings that it runs with, whatever its path."""
    folder, description = describe_model(path)
    descriptions = [json.loads(file.read_bytes()) for file in sorted(folder.rglob(DESCRIPTION))]
    if is_repository_id(path) and not descriptions:  # its files arrive only once it is loaded
        return fingerprint([description, settings, input_fingerprints(settings)])
    inputs = input_fingerprints({**settings, "model": descriptions})
    return fingerprint([_hash_folder(folder, *_MODEL_FILES), settings, inputs])


def _classes(settings: object) -> Iterator[str]:
    """The dotted paths of code in a config or a model's description, at any depth."""
    if isinstance(settings, list | tuple):
        settings = dict(enumerate(settings))
    for key, value in settings.items() if isinstance(settings, Mapping) else ():
        if isinstance(value, str) and (str(key).endswith("_target_") or key in ("class", "loader")):
            yield value
        yield from _classes(value)


def _with_each_file(settings: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for name, value in settings.items():
        if name.endswith(".file") and isinstance(value, list):
            yield from ((f"{name}[{place}]", file) for place, file in enumerate(value))
        else:
            yield name, value


def _names_a_file(value: str) -> bool:
    return ("." in value or os.sep in value) and os.path.isfile(os.path.expanduser(value))


def _weights_and_features(value: str) -> list[Path]:
    """The files of a local model or of ready-made features, if the value is such a folder."""
    folder = Path(os.path.expanduser(value))
    if value and os.path.isfile(folder / TRANSFORMERS_CONFIG):
        return sorted(file for file in folder.iterdir() if file.suffix in _MODEL_FILES)
    is_path = os.sep in value and os.path.isdir(folder)
    return sorted(f for f in folder.rglob("*") if f.suffix in _FEATURE_FILES) if is_path else []


def _hash_sample(files: Sequence[Path]) -> str:
    """Features can take hundreds of gigabytes, so most files count by their name and size."""
    sample = files[:: -(-len(files) // _SAMPLED_FILES)]
    return fingerprint([[[f.name, f.stat().st_size] for f in files], [*map(_hash_file, sample)]])


def _hash_folder(folder: Path, *suffixes: str) -> str:
    files = (f for f in folder.rglob("*") if f.suffix in suffixes and f.name != TRAINING_PHOTOS)
    return fingerprint({file.relative_to(folder).as_posix(): _hash_file(file) for file in files})


def _hash_file(file: Path) -> str:
    """A large file is read once for as long as it stays the same."""
    status = file.stat()
    if status.st_size < 2**26:
        return file_fingerprint(file)
    identity = [str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return cached_each("files", [], [json.dumps(identity)], lambda _: file_fingerprint(file))[0]
