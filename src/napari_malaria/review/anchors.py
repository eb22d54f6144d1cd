"""Which picture of a slide a mark is on."""

from functools import cached_property
from typing import TypedDict

from napari_malaria.review.marks import Item
from napari_malaria.slides import Slide

GONE = -1


class Anchor(TypedDict):
    image: str
    picture: str


class Anchors:
    """In a folder of fields a mark keeps to its photograph's content, so fields can be added, removed and renamed."""

    def __init__(self, slide: Slide) -> None:
        self.slide, self.names = slide, slide.names
        self._by_name = {name: number for number, name in enumerate(self.names)}

    def anchor(self, number: int) -> Anchor:
        if not self.slide.is_folder:
            return Anchor(image="", picture="")
        return Anchor(image=self.names[number], picture=self.slide.pictures[number].fingerprint)

    def number(self, item: Item) -> int:
        """`GONE` for a field that has left the folder. Its marks are kept, and return with it."""
        if not self.slide.is_folder:
            return 0
        number = self._by_name.get(item.image, GONE)
        if number != GONE and item.picture in ("", self.slide.pictures[number].fingerprint):
            return number
        return self._by_content.get(item.picture, GONE)

    @cached_property
    def _by_content(self) -> dict[str, int]:
        return {picture.fingerprint: number for number, picture in enumerate(self.slide.pictures)}
