"""Makes every shipped file of the papers' methods from the labelled data."""

import json
from pathlib import Path

from napari_malaria.learning.fields import MALARIA_SOURCES, labelled_fields
from napari_malaria.learning.loop import save_state
from napari_malaria.learning.papers import lenet_recipe
from napari_malaria.learning.papers.examples import placed
from napari_malaria.learning.papers.hue_constants import hue_constants
from napari_malaria.learning.papers.lenet import save_lenet
from napari_malaria.learning.papers.unet import save_unet, train_unet
from napari_malaria.methods.papers import boundaries, hue_evidence, lenet
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.methods.papers.steps import MASK_PX
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.progress import Progress, part_of, unwatched

TERMS = "Trained on data with terms of their own, some non-commercial: see the card beside the shipped file."
UNET_STEPS, PUBLISHED_UNET_STEPS = 200, 40  # in each epoch
# Every how-manyth field of a source the U-Net sees, and how often each is repeated.
UNET_FIELDS = {"bbbc041": (1, 1), "iml": (4, 1), "nih": (1, 4), "chula": (10, 1), "bccd": (10, 1), "raabin": (16, 1)}


def retrain(data: Path, out: Path, seed: int = 0, progress: Progress = unwatched) -> None:
    """Up to a quarter of an hour on one core."""
    out.mkdir(parents=True, exist_ok=True)
    retrain_unets(data, out, seed, part_of(progress, 0, 250))
    refit_hue(data, out)
    retrain_lenets(data, out, seed, part_of(progress, 280, 1000))


def retrain_unets(data: Path, out: Path, seed: int, progress: Progress) -> None:
    pictures = []
    for source, (every, repeats) in UNET_FIELDS.items():
        for field in labelled_fields(data, source, "train")[::every]:
            block = placed(field, MASK_PX).block
            pictures += [Prepared(block.pixels, block.diameter).normalised] * repeats
    card = {"seed": str(seed), "terms": TERMS}
    ours = train_unet(pictures, UNET_STEPS, seed=seed, progress=part_of(progress, 0, 850))
    save_unet(ours, out / boundaries.SHIPPED.name, card)
    save_state(ours, (out / boundaries.SHIPPED.name).with_suffix(".safetensors"))
    plain = train_unet(pictures, PUBLISHED_UNET_STEPS, anchored=False, seed=seed, progress=part_of(progress, 850, 1000))
    save_unet(plain, out / boundaries.SHIPPED_AS_PUBLISHED.name, card)


def refit_hue(data: Path, out: Path) -> None:
    fields = [field for source in MALARIA_SOURCES for field in labelled_fields(data, source, "train")]
    constants = hue_constants(fields, UnetHue(model=out / boundaries.SHIPPED.name))
    (out / hue_evidence.CONSTANTS.name).write_text(json.dumps(constants, indent=2) + "\n", encoding="utf-8")


def retrain_lenets(data: Path, out: Path, seed: int, progress: Progress) -> None:
    card = {"seed": str(seed), "terms": TERMS}
    fit, validation = lenet_recipe.cutouts(data, seed)
    red = lenet_recipe.red_as_published(fit, validation, seed, part_of(progress, 0, 100))
    save_lenet(red, out / lenet.SHIPPED["red"].name, card)
    rgb = lenet_recipe.rgb_for_any_smear(data, fit, seed, part_of(progress, 100, 1000))
    save_lenet(rgb, out / lenet.SHIPPED["rgb"].name, card)
    save_state(rgb, (out / lenet.SHIPPED["rgb"].name).with_suffix(".safetensors"))
