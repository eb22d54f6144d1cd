"""`python -m benchmarks [TOPIC...]` builds its slides, runs us and the peers, and prints docs/speed.md's tables."""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

from napari_malaria.learning.markdown import markdown_table

TOPICS = (
    "analysis",
    "first_release",
    "sampling",
    "thick",
    "papers",
    "cluster",
    "reading",
    "overlays",
    "review",
    "marks",
    "reporting",
    "learning",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"of {', '.join(TOPICS)}; all unless given")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every timed process would compile its libraries again
    for topic in arguments.topics or TOPICS:
        with tempfile.TemporaryDirectory() as temporary:
            os.environ["NAPARI_MALARIA_WORK"] = str(Path(temporary, "work"))
            rows = import_module(f"benchmarks.{topic}").run(Path(temporary))
        print(f"\n## {topic.capitalize()}\n\n{markdown_table(('What', 'Ours', 'Peer', 'Ratio'), rows)}", flush=True)
