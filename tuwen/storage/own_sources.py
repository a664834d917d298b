"""The source files of the user's code, found by following imports and without running any.

The user's code is what their settings name, with what that imports from outside installed
libraries, and the files of tuwen's clone that have uncommitted changes.
"""

import ast
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path

from tuwen.own_code import INSTALLED_IN, OUR_PACKAGES, is_installed
from tuwen.storage.stages import file_fingerprint, fingerprint

# Our own configs name their classes, and a run may resume under a later version of them.
_LIBRARIES = ("torch", "pytorch_lightning", "pytorch_optimizer")
_MODEL_CODE = re.compile(r"^lightning_modules\.|\.networks\.")


def code_fingerprints(targets: Iterable[str], with_edits: bool = True) -> dict[str, str]:
    """A fingerprint for each module behind these paths. `with_edits` adds our edited files."""
    queue, edited = [*targets], _edited_files() if with_edits else set()
    named = {path.partition(".")[0] for path in queue} - {*OUR_PACKAGES, *_LIBRARIES}
    found, visited = {}, set()
    while queue:
        module = queue.pop()
        package = module.partition(".")[0]
        if not module or module in visited or (package in OUR_PACKAGES and not edited):
            continue
        visited.add(module)
        queue.append(module.rpartition(".")[0])
        if not (file := _source_of(module)):
            continue
        is_own = package in named or not is_installed(file)
        if package in OUR_PACKAGES or is_own:
            queue += _imports(module, file)
        if file in edited if package in OUR_PACKAGES else is_own:
            found[module] = _source_fingerprint(file)
    return dict(sorted(found.items()))


def model_code_fingerprints(targets: Iterable[str]) -> dict[str, str]:
    """Of our Lightning modules and networks behind these paths, where researchers make edits."""
    targets = [*targets]
    own = code_fingerprints(targets, with_edits=False)
    queue, found = [*targets, *own], dict[str, str]()
    while queue:
        module = queue.pop()
        is_ours = module.partition(".")[0] in OUR_PACKAGES and _MODEL_CODE.search(module)
        if module in found or not (is_ours or module in own):
            continue
        if file := _source_of(module):
            found[module] = _source_fingerprint(file)
            queue += _imports(module, file)
        else:
            queue.append(module.rpartition(".")[0])
    return {module: found[module] for module in sorted(found.keys() - own.keys())}


def class_fingerprints(instance: object) -> list[dict[str, str]]:
    """For a cache's key, which stays as it is for tuwen's own classes."""
    found = code_fingerprints([type(instance).__module__], with_edits=False)
    return [found] if found else []


def has_own_code(classes: Iterable[type]) -> bool:
    """Whether any of these is neither tuwen's nor torch's, or rests on an edited file of ours."""
    modules = {kind.__module__ for kind in classes}
    packages = {module.partition(".")[0] for module in modules}
    return bool(packages - {*OUR_PACKAGES, *_LIBRARIES} or code_fingerprints(modules))


def module_fingerprint(module: str) -> str | None:
    return _source_fingerprint(file) if (file := _source_of(module)) else None


def git(*arguments: str) -> str | None:
    """Runs git in tuwen's clone only: an installed copy may lie in another repository."""
    if Path(INSTALLED_IN, ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command, quiet = ["git", *arguments], subprocess.DEVNULL
            return subprocess.check_output(command, cwd=INSTALLED_IN, stderr=quiet).decode().strip()
    return None


def _edited_files() -> set[Path]:
    changed = git("diff", "-z", "--name-only", "HEAD", "--", *OUR_PACKAGES) or ""
    new = git("ls-files", "-z", "--others", "--exclude-standard", "--", *OUR_PACKAGES) or ""
    names = f"{changed}\0{new}".split("\0")
    return {Path(INSTALLED_IN, name).resolve() for name in names if name.endswith(".py")}


def _source_of(module: str) -> Path | None:
    package, *inside = module.split(".")
    if package in sys.stdlib_module_names or package == "__main__":
        return None
    if not (spec := find_spec(package)):
        return None
    places = [Path(folder, *inside) for folder in spec.submodule_search_locations or ()]
    files = [file for place in places for file in (place / "__init__.py", Path(f"{place}.py"))]
    for file in files if inside else [Path(spec.origin or "")]:
        if file.suffix == ".py" and file.is_file():
            return file.resolve()
    return None


def _imports(module: str, file: Path) -> Iterator[str]:
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    with suppress(SyntaxError, ImportError):  # which running it will report
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{source}.{alias.name}" for alias in node.names)


def _source_fingerprint(file: Path) -> str:
    """Comments and layout do not count."""
    try:
        return fingerprint(ast.unparse(ast.parse(file.read_bytes())))
    except SyntaxError:
        return file_fingerprint(file)
