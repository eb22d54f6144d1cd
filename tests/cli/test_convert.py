import numpy as np
import pytest
from PIL import Image

from napari_malaria.slides import open_slide

PIXELS = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)


@pytest.fixture(autouse=True)
def smear(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "smear 1.2.png")


@pytest.mark.parametrize(
    "arguments, written", [([], "smear 1.2.dzi"), (["new/copy.dzi"], "new/copy.dzi"), (["--out", "v1.2"], "v1.2.dzi")]
)
def test_a_lossless_copy_is_exact(run, arguments, written):
    assert "Warning" not in run("convert --lossless", "smear 1.2.png", *arguments)
    picture = open_slide(written).pictures[0]
    assert np.array_equal(picture.read(0, picture.box).pixels, PIXELS)


def test_nothing_is_replaced_unasked_and_the_slide_itself_never(run):
    run("convert", "smear 1.2.png")
    assert "--overwrite" in run("convert", "smear 1.2.png", status=2)
    run("convert --overwrite", "smear 1.2.png")
    assert "the slide itself" in run("convert --overwrite", "smear 1.2.dzi", status=2)
