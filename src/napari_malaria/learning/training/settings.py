"""What to train, and how."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from napari_malaria.errors import InputError
from napari_malaria.learning.augmentation.mixing import Augmentation, Domain
from napari_malaria.learning.interpolation import K_VALUES
from napari_malaria.methods.method import WEIGHTS

ModelName = Literal["default", "lenet5", "lenet5-red", "autoencoder"]
CAPTIONS: dict[ModelName, str] = {
    "default": "Default classifier, fine-tuned",
    "lenet5": "LeNet-5, colour",
    "lenet5-red": "LeNet-5, as published",
    "autoencoder": "Autoencoder",
}
USUAL_STEPS: dict[ModelName, int] = {"default": 250, "lenet5": 2000, "lenet5-red": 5000, "autoencoder": 4000}
_ALL: tuple[Augmentation, ...] = ("classic", "none", *get_args(Domain))
AUGMENTATIONS: dict[ModelName, tuple[Augmentation, ...]] = {
    "default": ("classic", "none", "spatial", "cross-fade"),
    "lenet5": _ALL,
    "lenet5-red": _ALL,
    "autoencoder": ("classic", "none"),
}


class Training(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: ModelName = "default"
    augmentation: Augmentation = "classic"
    ks: tuple[Annotated[float, Field(ge=0, le=1)], ...] = K_VALUES
    steps: int = Field(default=0, ge=0)  # 0: as is usual for the model
    seed: int = Field(default=0, ge=0)
    fully_marked: bool = False  # every infected cell of the slides has a mark, so the others are uninfected
    published: bool = False  # the paper's autoencoder, in place of ours

    @property
    def most_steps(self) -> int:
        return self.steps or USUAL_STEPS[self.model]

    @property
    def suffix(self) -> str:
        return ".safetensors" if self.model == "autoencoder" else ".onnx"

    def check(self) -> None:
        if self.augmentation not in (possible := AUGMENTATIONS[self.model]):
            raise InputError(f"The model {self.model} takes one of these augmentations: {', '.join(possible)}.")
        if not self.ks and self.augmentation not in ("classic", "none"):
            raise InputError("Every value of k is ruled out. Allow at least one, or choose another augmentation.")


def threshold_file(out: Path) -> Path:
    """Beside a fine-tuned classifier: the shipped one with only its threshold moved."""
    return out.with_stem(f"{out.stem}-threshold")


def check_destination(out: Path, settings: Training) -> None:
    if out.suffix.lower() != settings.suffix or out.is_dir():
        raise InputError(f"{out}: this model is saved as a file whose name ends in {settings.suffix}")
    if WEIGHTS.resolve() in out.resolve().parents:
        raise InputError(f"{out}: that folder holds the shipped models, which are never replaced. Choose another.")
