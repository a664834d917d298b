"""SmolVLM's image encoder, a SigLIP, on ONNX Runtime, in float32 or with int8 matrix products."""

import os
from collections.abc import Sequence
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from tuwen.errors import require
from tuwen.training.costs import report_flops

if TYPE_CHECKING:
    from onnxruntime import InferenceSession
    from transformers import PreTrainedModel
    from transformers.utils import ModelOutput

# ONNX Runtime would send reports of its use to Microsoft. It reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Without VNNI, a processor adds two products in 16 bits. 2 x 255 x 64 fits, and more saturates.
MAX_INT8_WEIGHT = 64
_FUSED_OPERATORS = "com.microsoft"


class OnnxEncoder(nn.Module):
    """Stands in for a `vision_model`, whose layers it converts when it is first called."""

    def __init__(self, encoder: "PreTrainedModel", is_int8: bool) -> None:
        super().__init__()
        self.config, self.is_int8 = encoder.config, is_int8
        self.embeddings, self.post_layernorm = encoder.embeddings, encoder.post_layernorm
        self._layers = [*encoder.encoder.layers]  # no submodules, so they keep their dtype
        self._layer_count = len(self._layers)
        self._session: InferenceSession | None = None
        self._lock = Lock()

    @torch.no_grad()
    def forward(
        self, pixel_values: Tensor, patch_attention_mask: Tensor, **_: object
    ) -> "ModelOutput":
        """Tile by tile: int8 scales its input by its range, which must not be that of a batch."""
        from transformers.modeling_outputs import BaseModelOutputWithPooling

        require(patch_attention_mask.all(), "This model pads its tiles. Use --precision float32.")
        tiles = map(self._encode, pixel_values.split(1), patch_attention_mask.split(1))
        return BaseModelOutputWithPooling(last_hidden_state=torch.cat([*tiles]))

    def _encode(self, tile: Tensor, mask: Tensor) -> Tensor:
        with self._lock:
            self._session = self._session or self._convert()
        patches = self.embeddings(tile, mask).contiguous()  # [1, patches, width]
        (hidden,) = self._session.run(None, {"patches": patches.numpy()})
        _, count, width = patches.shape
        per_layer = 4 * count * width * (2 * width + self.config.intermediate_size + count)
        report_flops(self._layer_count * per_layer)
        return self.post_layernorm(torch.from_numpy(hidden))

    def _convert(self) -> "InferenceSession":
        graph, hidden = _Graph(self.is_int8), "patches"
        for layer in self._layers:
            hidden = graph.encoder_layer(hidden, layer)
        session = graph.session("patches", hidden)
        self._layers.clear()
        return session


def quantize(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Integers for a weight of [inputs, outputs], and a scale for each output."""
    scales = weight.abs().amax(0).clamp_min(torch.finfo().tiny) / MAX_INT8_WEIGHT
    return (weight / scales).round().to(torch.int8), scales


class _Graph:
    """Built node by node, which takes a second and needs no exported file. A value is a name."""

    def __init__(self, is_int8: bool) -> None:
        self.is_int8 = is_int8
        self.nodes: list[Any] = []
        self.weights: dict[str, np.ndarray] = {}

    def encoder_layer(self, hidden: str, layer: Any) -> str:
        attention, mlp = layer.self_attn, layer.mlp
        normed = self.layer_norm(hidden, layer.layer_norm1)
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        qkv = [self.linear(normed, projection) for projection in projections]
        mixed = self.node(
            "MultiHeadAttention", qkv, _FUSED_OPERATORS, num_heads=attention.num_heads
        )
        hidden = self.node("Add", [hidden, self.linear(mixed, attention.out_proj)])
        wide = self.linear(self.layer_norm(hidden, layer.layer_norm2), mlp.fc1)
        wide = self.node("FastGelu", [wide], _FUSED_OPERATORS)
        # A few of these activations are huge, and in int8 they would double the tokens' error.
        return self.node("Add", [hidden, self.linear(wide, mlp.fc2, keeps_float32=True)])

    def layer_norm(self, inputs: str, norm: nn.LayerNorm) -> str:
        affine = norm.weight.float(), norm.bias.float()
        return self.node("LayerNormalization", [inputs, *affine], epsilon=norm.eps)

    def linear(self, inputs: str, layer: nn.Linear, keeps_float32: bool = False) -> str:
        weight, bias = layer.weight.float().T, layer.bias.float()
        if keeps_float32 or not self.is_int8:
            return self.node("Add", [self.node("MatMul", [inputs, weight]), bias])
        operands: list[str | Tensor] = [inputs, *quantize(weight), "", bias]  # no zero point
        return self.node("DynamicQuantizeMatMul", operands, _FUSED_OPERATORS)

    def node(
        self, operator: str, operands: Sequence[str | Tensor], domain: str = "", **settings: Any
    ) -> str:
        from onnx import helper

        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **settings))
        return output

    def constant(self, tensor: Tensor) -> str:
        self.weights[name := f"weight{len(self.weights)}"] = tensor.detach().contiguous().numpy()
        return name

    def session(self, first: str, last: str) -> "InferenceSession":
        """The weights go beside the graph, which would copy them twice and holds at most 2 GB."""
        import onnxruntime
        from onnx import TensorProto, helper

        ends = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in (first, last)]
        graph = helper.make_graph(self.nodes, "encoder", ends[:1], ends[1:])
        for name, weight in self.weights.items():
            kind = helper.np_dtype_to_tensor_dtype(weight.dtype)
            declared = graph.initializer.add(name=name, data_type=kind, dims=weight.shape)
            declared.data_location = TensorProto.EXTERNAL
            declared.external_data.add(key="location", value=name)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED_OPERATORS, 1)]
        model = helper.make_model(graph, ir_version=8, opset_imports=versions)

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # torch runs next
        values = [*map(onnxruntime.OrtValue.ortvalue_from_numpy, self.weights.values())]
        options.add_external_initializers([*self.weights], values)
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
