"""A user's file of weights, in any of PyTorch's formats, read without running code from it."""

import io
import pickle
import struct
import tarfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import safetensors.torch
import torch
from torch import Tensor

from tuwen.errors import UserError, first_line, require

_DTYPES = {"Float": torch.float32, "Double": torch.float64, "Half": torch.half, "Long": torch.long}


def read_weights(path: Path) -> dict[str, Tensor]:
    require(path.is_file(), f"There is no file {path}.")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        weights = _read_tar(path) if _is_tar(path) else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a damaged pickle raises almost anything
        is_code = "GLOBAL" in str(error)
        fault = "it names code to run" if is_code else first_line(error)
        raise UserError(f"{path} is refused: {fault}. It must hold a state_dict alone.") from None
    require(
        isinstance(weights, dict) and all(isinstance(each, Tensor) for each in weights.values()),
        f"{path} must hold a state_dict alone: tensors by their names.",
    )
    return weights


def _is_tar(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(262)[257:] == b"ustar"


class _Parameter:
    """Replaces the Parameter of 2017's torch, whose data is an argument or in its state."""

    def __init__(self, data: Tensor) -> None:
        self.data = data

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.data = state[0] if isinstance(state[0], Tensor) else self.data


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], tensors: dict[int, Tensor]) -> None:
        super().__init__(file, encoding="utf-8")
        self.tensors = tensors

    def find_class(self, module: str, name: str) -> object:
        kind = name.removesuffix("Storage").removesuffix("Tensor")
        if module in ("torch", "torch.cuda") and kind in _DTYPES:
            return _DTYPES[kind]
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module.startswith("torch.") and name in ("Parameter", "Variable"):
            return _Parameter
        raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")

    def persistent_load(self, key: int | str) -> Tensor:
        return self.tensors[int(key)]


def _read_tar(path: Path) -> dict[str, Tensor]:
    """The format of torchvision's first ResNets and AlexNet, which torch reads only unsafely."""
    with tarfile.open(path, "r:") as archive:
        storages, layouts, names = (
            io.BytesIO(archive.extractfile(name).read())  # type: ignore[union-attr]
            for name in ("storages", "tensors", "pickle")
        )
    found: dict[int, Tensor] = {}

    def unpickle(file: IO[bytes]) -> Any:
        return _Unpickler(file, found).load()

    def integers(file: IO[bytes], count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}q", file.read(8 * count))

    for _ in range(unpickle(storages)):
        key, _device, dtype = unpickle(storages)
        raw = storages.read(integers(storages, 1)[0] * dtype.itemsize)
        found[key] = torch.frombuffer(bytearray(raw), dtype=dtype)
    for key, whole, start, length in unpickle(storages):
        found[key] = found[whole][start : start + length]
    for _ in range(unpickle(layouts)):
        key, storage, _kind = unpickle(layouts)
        axes = integers(layouts, 1)[0] & 0xFFFFFFFF  # its upper half was never set
        shape, strides, (offset,) = (integers(layouts, count) for count in (axes, axes, 1))
        found[key] = found[storage][offset:].as_strided(shape, strides)
    weights = unpickle(names)
    return {k: v.data if isinstance(v, _Parameter) else v for k, v in weights.items()}
