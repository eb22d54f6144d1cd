"""The commands that augment, train and run the interpolation experiments."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_malaria.cli.terminal import progress_bar
from napari_malaria.errors import InputError

app = typer.Typer()

# Spelled out here so that `--help` imports nothing heavy; a test keeps them equal to the settings' own.
ModelName = Literal["default", "lenet5", "lenet5-red", "autoencoder"]
Augmentation = Literal["none", "classic", "spatial", "spatial-lined-up", "feature", "feature-path", "cross-fade"]
Sources = Annotated[
    list[Path], typer.Argument(help="Class folders, a panel's dataset, or slides that a reader has marked.")
]
Reader = Annotated[str | None, typer.Option(help="Whose marks to take, where a slide has several readers.")]
Ks = Annotated[
    list[float] | None, typer.Option("--k", min=0, max=1, help="A value of k to allow; repeat it. [default: all 11]")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="The same seed gives the same result.")]


@app.command()
def train(
    sources: Sources,
    out: Annotated[Path, typer.Option(help="The model file: .onnx, or .safetensors for the autoencoder.")],
    model: Annotated[
        ModelName, typer.Option(help="The default classifier is fine-tuned; the rest start anew.")
    ] = "default",
    augmentation: Annotated[Augmentation, typer.Option(help="How the cells are varied.")] = "classic",
    k: Ks = None,
    steps: Annotated[int, typer.Option(min=0, help="The most batches to learn from; 0 suits the model.")] = 0,
    seed: Seed = 0,
    reader: Reader = None,
    current: Annotated[Path | None, typer.Option(help="A model to compare with, in place of the shipped one.")] = None,
    plain: Annotated[
        bool, typer.Option("--as-published", "--plain", help="Train the paper's autoencoder, not ours.")
    ] = False,
    fully_marked: Annotated[
        bool, typer.Option("--fully-marked", help="Every infected cell of these slides has a mark: the rest are not.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a model of that name.")] = False,
) -> None:
    """Train a model on your own cells, and compare it with the current one on cells held out."""
    from napari_malaria.learning.interpolation import K_VALUES
    from napari_malaria.learning.training import run
    from napari_malaria.learning.training.outcome import save_report
    from napari_malaria.learning.training.settings import Training, threshold_file

    for file in out, *[threshold_file(out)] * (model == "default"):
        if file.exists() and not overwrite:
            raise InputError(f"{file}: already exists. Choose another name, or add --overwrite.")

    ks = _numbers(k) or K_VALUES
    settings = Training(
        model=model,
        augmentation=augmentation,
        ks=ks,
        steps=steps,
        seed=seed,
        published=plain,
        fully_marked=fully_marked,
    )
    with progress_bar("Training") as progress:
        outcome = run.train(sources, out, settings, reader=reader, current=current, progress=progress)
    report = out.with_name(f"{out.name}.png")
    save_report(outcome, report)
    _show(outcome.card)
    typer.echo("\n".join(["", *outcome.comparison(), outcome.verdict(), *outcome.warnings]))
    typer.echo(f"Saved the model as {out}, and its charts as {report}")
    if outcome.threshold:
        typer.echo(f"The shipped model with only its threshold moved is {threshold_file(out)}")


@app.command()
def card(model: Annotated[Path, typer.Argument(help="A model file.")]) -> None:
    """Show what a model was trained on, and how it did."""
    from napari_malaria.learning.autoencoder import load_autoencoder
    from napari_malaria.methods.runtime import network

    loaded = load_autoencoder(model) if model.suffix.lower() == ".safetensors" else network(model)
    _show(dict(sorted(loaded.card.items())))


@app.command()
def augment(
    sources: Sources,
    out: Annotated[Path, typer.Option(help="A new folder for the pictures and their manifest.")],
    augmentation: Annotated[Augmentation, typer.Option(help="How the new pictures are made.")] = "spatial",
    count: Annotated[int, typer.Option(min=1, help="The most pictures to write.")] = 1000,
    k: Ks = None,
    red: Annotated[bool, typer.Option("--red", help="The red channel alone, as in the paper.")] = False,
    autoencoder: Annotated[
        Path | None, typer.Option(help="Your own file in place of our autoencoder, or 'published' for the paper's.")
    ] = None,
    seed: Seed = 0,
    reader: Reader = None,
) -> None:
    """Write an augmented dataset, with each picture's parents and k."""
    from napari_malaria.learning.augmentation.export import export_augmented
    from napari_malaria.learning.autoencoder import SHIPPED_AS_PUBLISHED, load_autoencoder
    from napari_malaria.learning.dataset import load_cells
    from napari_malaria.learning.interpolation import K_VALUES

    with progress_bar("Augmenting") as progress:
        written = export_augmented(
            load_cells(sources, reader, progress=progress),
            out,
            augmentation,
            count=count,
            ks=_numbers(k) or K_VALUES,
            colour=not red,
            seed=seed,
            autoencoder=load_autoencoder(SHIPPED_AS_PUBLISHED if autoencoder == Path("published") else autoencoder),
            progress=progress,
        )
    typer.echo(f"Wrote {written:,} pictures and manifest.csv in {out}")


@app.command()
def experiments(
    folder: Annotated[Path, typer.Argument(help="Class folders of cut-out cells, from four patients or more.")],
    out: Annotated[Path, typer.Option(help="A folder for the results. A run that was stopped goes on from it.")],
    quick: Annotated[bool, typer.Option("--quick", help="A tenth of the cells, three values of k, one seed.")] = False,
    leave_out: Annotated[Path | None, typer.Option(help="A list of file names to skip, one a line.")] = None,
    autoencoder: Annotated[Path | None, typer.Option(help="Your own, in place of ours.")] = None,
    k: Ks = None,
    seeds: Annotated[int | None, typer.Option(min=1, max=100, help="How many. [default: 3]")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Of each network. [default: 600]")] = None,
    growth: Annotated[
        int | None, typer.Option(min=1, max=100, help="Interpolations for each cell. [default: 10]")
    ] = None,
) -> None:
    """Run the interpolation paper's experiments, and draw its Figures 8 and 9."""
    from napari_malaria.learning.autoencoder import SHIPPED
    from napari_malaria.learning.experiments.charts import save_charts, tables
    from napari_malaria.learning.experiments.results import QUICK, ExperimentPlan
    from napari_malaria.learning.experiments.run import run_experiments

    lines = leave_out.read_text("utf-8-sig", errors="replace").splitlines() if leave_out else []
    sizes = {"ks": _numbers(k), "seeds": tuple(range(seeds or 0)), "steps": steps, "growth": growth}
    plan = (QUICK if quick else ExperimentPlan()).model_copy(
        update={name: size for name, size in sizes.items() if size}
    )
    with progress_bar("Experiments") as progress:
        results = run_experiments(
            folder,
            out,
            plan,
            leave_out={line.strip() for line in lines},
            autoencoder=autoencoder or SHIPPED,
            progress=progress,
        )
    save_charts(results, out)
    typer.echo(f"{tables(results)}\n\nThe charts and results.json are in {out}")


def _numbers(ks: list[float] | None) -> tuple[float, ...]:
    if not all(0 <= k <= 1 for k in ks or ()):  # "nan" passes the option's own limits
        raise InputError("--k: must lie between 0 and 1")
    return tuple(sorted(set(ks or ())))


def _show(card: dict[str, str]) -> None:
    from napari_malaria.learning.training.cards import card_lines

    typer.echo("\n".join(card_lines(card)))
