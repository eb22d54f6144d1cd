"""The manual's links lead somewhere, and its examples work."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import tifffile
import typer
from PIL import Image

from napari_malaria import analyze
from napari_malaria.cli.main import app
from napari_malaria.learning.simulator import simulate
from napari_malaria.slides import slide_from_array
from napari_malaria.slides.writing import write_deepzoom

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("src/napari_malaria/weights/*.md")])
COMMANDS = typer.main.get_command(app)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def shell_examples(page):
    blocks = "".join(code for _, code in FENCED.findall(text_of(page))).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in re.findall(r"^napari-malaria (.*)", blocks, re.MULTILINE)]


@each_page
def test_links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", text_of(page))):
        file, _, anchor = target.partition("#")
        path = page.parent / file if file else page
        assert path.exists() and (not anchor or anchor in anchors(path)), target


def test_the_readme_lists_every_page_and_the_command_lines_page_every_command():
    unlisted = [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in text_of(ROOT / "README.md")]
    assert not unlisted
    assert not [name for name in COMMANDS.commands if f"`{name}" not in text_of(ROOT / "docs/command-line.md")]


@each_page
def test_the_commands_and_options_that_it_names_exist(page):
    inline = re.findall(r"`napari-malaria ([a-z][^`]*)`", FENCED.sub("", text_of(page)))
    for words in filter(None, [*shell_examples(page), *map(str.split, inline)]):
        command, rest = COMMANDS, list(words)
        while hasattr(command, "commands") and rest and not rest[0].startswith("-"):
            command = command.commands[rest.pop(0)]
        known = {"--help", *(name for option in command.params for name in option.opts)}
        assert {word for word in rest if word.startswith("--")} <= known, words


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in text_of(page)], ids=lambda page: page.name)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in FENCED.findall(text_of(page)):
        if language == "python":
            compiled = compile(code, page.name, "exec")
            if "SLURMCluster" not in code and "napari.Viewer" not in code:  # the viewer's tests run those
                exec(compiled, names)


@pytest.fixture
def examples_files(run):
    """What the examples name: a slide that one reader has reviewed, and some that are untouched."""
    films = [simulate(640, 480, diameter=48, seed=seed, parasitaemia=0.2) for seed in range(3)]
    write_deepzoom(slide_from_array(films[0].image).pictures[0], Path("smear.dzi"))
    tifffile.imwrite("other.svs", films[1].image, tile=(256, 256))
    shutil.copy("other.svs", "scan.tif")
    for name, pixels in ("fields", films[2].image), ("cells", films[2].image[:64, :64]):
        Path(name).mkdir()
        Image.fromarray(pixels).save(f"{name}/1.jpg")
    analyze("other.svs", keep=True)
    run("analyze smear.dzi --out first")
    run("marks import smear.dzi first/cells.csv --reader Ann")
    run("marks export smear.dzi theirs.geojson --reader Ann")


@pytest.mark.parametrize("name", ["command-line.md", "files.md", "marks.md", "reporting.md"])
def test_shell_examples(run, examples_files, name):
    examples = [words for words in shell_examples(ROOT / "docs" / name) if "--scheduler" not in words]
    assert examples
    for words in examples:
        run("", *words)
