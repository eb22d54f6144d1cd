import pytest

from napari_malaria.learning.simulator import simulate
from napari_malaria.slides import slide_from_array


@pytest.fixture(scope="session")
def smear():
    return simulate(1024, 768, diameter=56, seed=3, parasitaemia=0.1)


@pytest.fixture(scope="session")
def slide(smear):
    return slide_from_array(smear.image)
