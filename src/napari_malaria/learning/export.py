"""From a trained torch network to the ONNX file that the analysis runs."""

import logging
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization


def export_onnx(
    network: torch.nn.Module,
    examples: Mapping[str, np.ndarray],
    path: Path,
    card: Mapping[str, str],
    *,
    int8: bool = False,
    free_axes: Sequence[int] = (0,),
) -> None:
    """`examples` are the inputs of `forward` by name. With `int8` they set the ranges, so give a few hundred rows."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but it needs no further packages
        file = Path(scratch) / "network.onnx"
        torch.onnx.export(
            network.eval(),
            tuple(torch.from_numpy(rows[:2]) for rows in examples.values()),
            file,
            input_names=list(examples),
            dynamic_axes={name: {axis: f"axis{axis}" for axis in free_axes} for name in examples},
            opset_version=17,
            dynamo=False,
        )
        if int8:
            _quantise(file, examples)
        model = onnx.load(file)
    onnx.helper.set_model_props(model, dict(card))
    path.write_bytes(model.SerializeToString())


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, examples: Mapping[str, np.ndarray], size: int = 16) -> None:
        count = len(next(iter(examples.values())))
        self._batches = (
            {name: rows[at : at + size] for name, rows in examples.items()} for at in range(0, count, size)
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def _quantise(file: Path, examples: Mapping[str, np.ndarray]) -> None:
    # Layers under a module named `exact` or `head` stay in floating point: scores need the range.
    exact = [node.name for node in onnx.load(file).graph.node if "/exact" in node.name or "/head" in node.name]
    logging.disable(logging.WARNING)  # it asks for a pre-processing step that torch's export has already done
    try:
        quantization.quantize_static(
            file,
            file,
            _Batches(examples),
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool", "Resize"],
            nodes_to_exclude=exact,
            per_channel=True,
            reduce_range=True,  # 7-bit weights cannot overflow on processors without VNNI, so all agree
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.2},
        )
    finally:
        logging.disable(logging.NOTSET)
