"""Networks as ONNX files, through torch's exporter."""

import io
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import torch
from torch import Tensor, nn

from tuwen.errors import UserError, first_line

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report to its makers

FORMAT_VERSION, OPSET = 1, 20
SETTINGS, VOCABULARY = "settings.json", "vocabulary.json"
Named = dict[str, Tensor]


class _Graph(nn.Module):
    def __init__(self, compute: Callable[[Named], Named], networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.compute, self.networks = compute, nn.ModuleList(networks)

    def forward(self, inputs: Named) -> tuple[Tensor, ...]:
        # Copied, since a value has one name in ONNX, and may be an input or two outputs here.
        return tuple(output.clone() for output in self.compute(inputs).values())


@torch.no_grad()
def write_onnx(
    path: Path,
    compute: Callable[[Named], Named],
    networks: Sequence[nn.Module],
    example: Named,
    free_axes: Mapping[str, Sequence[int]] | None = None,
) -> None:
    """`compute` uses the weights of `networks`. Inputs have the example's shapes, but for their
    `free_axes`, whose size in the example must be above 1."""
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    inputs = {name: each.contiguous().clone() for name, each in example.items()}
    shapes = {
        name: dict.fromkeys((free_axes or {}).get(name, ()), torch.export.Dim.DYNAMIC)
        for name in inputs
    }
    try:
        with _quiet():
            program = torch.onnx.export(
                _Graph(compute, networks).eval(),
                kwargs={"inputs": inputs},
                input_names=list(inputs),
                output_names=list(compute(inputs)),
                dynamic_shapes={"inputs": shapes} if any(shapes.values()) else None,
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        names = ", ".join(type(network).__name__ for network in networks)
        raise UserError(
            f"torch cannot turn this model ({names}) into ONNX: "
            f"{first_line(error.__cause__ or error):.300}\n"
            "A network may use only operations that ONNX has, and no `if` or loop that depends "
            "on a tensor's values."
        ) from None
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    program.save(path)  # weights of over 2 GB go into a second file


@contextmanager
def running_onnx() -> Iterator[None]:
    """For the check of an export. ONNX Runtime's errors have no base class of their own."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise UserError(
            f"ONNX Runtime cannot run this model, so nothing was written: {first_line(error):.300}"
        ) from None


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs its internals, and prints a whole graph when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
