import sys

import numpy as np
import pytest
from PIL import Image

from napari_malaria.cli.main import main
from napari_malaria.slides import open_slide

PIXELS = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("smear 1.2.png")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["napari-malaria", "convert", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    "arguments, written", [([], "smear 1.2.dzi"), (["new/copy.dzi"], "new/copy.dzi"), (["--out", "v1.2"], "v1.2.dzi")]
)
def test_a_lossless_copy_is_exact(convert, arguments, written):
    assert convert("smear 1.2.png", *arguments, "--lossless") == (0, "")
    picture = open_slide(written).pictures[0]
    assert np.array_equal(picture.read(0, picture.box).pixels, PIXELS)


def test_nothing_is_replaced_unasked_and_the_slide_itself_never(convert):
    assert convert("smear 1.2.png")[0] == 0
    status, message = convert("smear 1.2.png")
    assert status == 2 and "--overwrite" in message
    assert convert("smear 1.2.png", "--overwrite")[0] == 0
    status, message = convert("smear 1.2.dzi", "--overwrite")
    assert status == 2 and "the slide itself" in message
