"""Runs exported networks. Running one needs no torch, which takes seconds to import."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.windows_runtime import check_runtime

check_runtime()
import onnxruntime  # noqa: E402

ACCELERATORS = ("CUDAExecutionProvider",)  # Core ML would hand every int8 layer back to the processor


class Network:
    """An ONNX model. Each call uses one core, and any number of threads may call at once."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # A model may name files that hold its weights. Looked for under a file, none can be found.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path))
        providers = [name for name in ACCELERATORS if name in onnxruntime.get_available_providers()]
        try:
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=[*providers, "CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{path}: not a model that can be read ({error})") from error
        self.inputs = [tensor.name for tensor in self._session.get_inputs()]
        self.card: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, dict(zip(self.inputs, inputs, strict=True)))

    def in_batches(self, *inputs: np.ndarray, size: int = 64) -> list[np.ndarray]:
        """The same, a few rows at a time, so that the layers' results stay in the processor's cache."""
        batches = [self(*(rows[at : at + size] for rows in inputs)) for at in range(0, len(inputs[0]), size)]
        return [np.concatenate(output) for output in zip(*batches, strict=True)]


def network(path: Path) -> Network:
    """The network in that file, loaded once for as long as the file is unchanged."""
    try:
        return _loaded(path, path.stat().st_mtime_ns)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


@lru_cache(maxsize=16)
def _loaded(path: Path, modified: int) -> Network:
    return Network(path)
