"""Opening a slide off the window's thread: a disk may be slow, and a picture with no pyramid is read whole."""

from pathlib import Path

from napari_malaria.slides import Slide, open_slide
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.task import Task


def open_soon(session: Session, job: Job, source: Path | Slide) -> None:
    """If it can't be read, the job says why, and the open slide stays."""

    def prepare(task: Task) -> Slide:
        slide = source if isinstance(source, Slide) else open_slide(source)
        picture = slide.pictures[0]
        picture.read(len(picture.levels) - 1, picture.levels[-1].box, browsing=True)
        task(0, 0)  # stops here if the user has cancelled
        return slide

    job.start(prepare, session.open, title=f"Opening {source.name}")
