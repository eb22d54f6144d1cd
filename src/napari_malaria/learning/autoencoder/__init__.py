"""The two autoencoders behind feature interpolation, and their files. Only their training needs torch."""

from functools import lru_cache
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_malaria.errors import InputError, too_new
from napari_malaria.files import replacing
from napari_malaria.learning.autoencoder.convolutional import ConvolutionalAutoencoder
from napari_malaria.learning.autoencoder.stacked import StackedAutoencoder
from napari_malaria.methods.method import WEIGHTS

SHIPPED = WEIGHTS / "autoencoder.safetensors"
SHIPPED_AS_PUBLISHED = WEIGHTS / "autoencoder-published.safetensors"
KIND = "autoencoder"

Autoencoder = ConvolutionalAutoencoder | StackedAutoencoder
_BY_VERSION: dict[str | None, type[Autoencoder]] = {
    form.version: form for form in (StackedAutoencoder, ConvolutionalAutoencoder)
}


def save_autoencoder(autoencoder: Autoencoder, path: Path, card: dict[str, str]) -> None:
    """One safetensors file, with the card inside."""
    with replacing(path) as draft:
        draft.write_bytes(save(autoencoder.tensors(), card | {"kind": KIND, "version": autoencoder.version}))


def load_autoencoder(path: Path | None = None) -> Autoencoder:
    """Ours, or that in a file. It is read once for as long as the file is unchanged."""
    path = path or SHIPPED
    try:
        return _loaded(path, path.stat().st_mtime_ns)
    except (OSError, SafetensorError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path}: not an autoencoder that can be read ({error})") from error


@lru_cache(maxsize=3)
def _loaded(path: Path, modified: int) -> Autoencoder:
    with safe_open(path, "numpy") as file:
        card = file.metadata() or {}
        if card.get("kind") != KIND:
            raise ValueError(f"its card lacks kind={KIND}")
        if card.get("version") not in _BY_VERSION:
            raise too_new(path)
        return _BY_VERSION[card["version"]].from_tensors(
            {name: file.get_tensor(name) for name in file.offset_keys()}, card
        )
