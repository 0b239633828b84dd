"""The subcommands' arguments. Their work is imported when they run, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer

from dualsvm import __version__
from dualsvm._tables.commands.export import export
from dualsvm._tables.commands.options import (
    ColumnOptions,
    MachineOptions,
    ModelOptions,
    ReadOptions,
    ScoringOptions,
    option,
    with_groups,
)
from dualsvm._tables.commands.terminal import plain_errors

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # loading Rich would triple the time that --help takes
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)

Data = Annotated[Path, typer.Argument(help="A CSV, TSV, Parquet, xlsx or LIBSVM file.")]
SavedModel = Annotated[Path, typer.Argument(help="A model saved by fit, tune or dualsvm.save.")]
ModelOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help="Save the model here, as in model.dsvm.")
]
ZeroBased = Annotated[
    bool,
    option("For a model saved from Python: a LIBSVM file counts from 0.", "--zero-based"),
]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"dualsvm {__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Train a support vector machine on a table, and predict with it.

    \b
    dualsvm fit data.csv --target COLUMN -o model.dsvm
    dualsvm predict model.dsvm new.csv -o out.csv
    """


@app.command()
@with_groups
def fit(
    *,
    data: Data,
    output: ModelOutput = None,
    columns: ColumnOptions,
    scoring: ScoringOptions,
    cost: Annotated[
        float | None,
        option("The cost of an error (1).", "--C", "-C", "--cost", "-c", metavar="X"),
    ] = None,
    gamma: Annotated[
        str,
        option("How fast similarity fades: a number, scale or auto.", metavar="X"),
    ] = "scale",
    nu: Annotated[
        float | None,
        option("Use the nu form: the least share of support vectors.", metavar="X"),
    ] = None,
    model: ModelOptions,
    reading: ReadOptions,
    machine: MachineOptions,
) -> None:
    """Prepare a table, cross-validate, and fit a model."""
    with plain_errors():
        from dualsvm._tables.commands.fit import Job, run_fit

        run_fit(Job(data, output, columns, scoring, model, reading, machine), cost, gamma, nu)


@app.command()
@with_groups
def tune(
    *,
    data: Data,
    output: ModelOutput = None,
    columns: ColumnOptions,
    scoring: ScoringOptions,
    costs: Annotated[
        list[str] | None,
        option("Values of C, as in 0.1,1,10.", "--C", "-C", "--Cs", metavar="LIST"),
    ] = None,
    gammas: Annotated[
        list[str] | None,
        option("Values of gamma, as in 0.01,0.1,1.", "--gamma", "--gammas", metavar="LIST"),
    ] = None,
    model: ModelOptions,
    reading: ReadOptions,
    machine: MachineOptions,
) -> None:
    """Search for the best C and gamma, and fit a model with them."""
    with plain_errors():
        from dualsvm._tables.commands.fit import Job
        from dualsvm._tables.commands.tune import run_tune

        run_tune(Job(data, output, columns, scoring, model, reading, machine), costs, gammas)


@app.command()
@with_groups
def predict(
    *,
    model: SavedModel,
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .csv, .tsv, .parquet or .xlsx file; else printed."),
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add decision values.")] = False,
    probabilities: Annotated[
        bool,
        typer.Option("--probabilities", "--probability", help="Add each class's probability."),
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the training rows that vote for each prediction.")
    ] = False,
    explain_columns: Annotated[
        bool, option("Add the columns that tell most in each prediction.", "--explain-columns")
    ] = False,
    top: Annotated[int, option("How many rows or columns to name.", min=1, metavar="N")] = 3,
    escape: Annotated[
        bool, typer.Option(help="In CSV, put ' before text that a spreadsheet would run.")
    ] = True,
    zero_based: ZeroBased = False,
    reading: ReadOptions,
    machine: MachineOptions,
) -> None:
    """Copy a table, with a prediction added to each row."""
    with plain_errors():
        from dualsvm._tables.commands.predict import run_predict
        from dualsvm._tables.outputs import Extras

        extras = Extras(scores, probabilities, top * explain, top * explain_columns)
        run_predict(model, data, output, extras, escape, zero_based, reading, machine)


@app.command()
@with_groups
def report(
    *,
    model: SavedModel,
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path(
        "report.html"
    ),
    target: Annotated[
        str | None,
        typer.Option(
            "--target", "-t", metavar="COL", help="The true values, if the model cannot name them."
        ),
    ] = None,
    show: Annotated[
        list[str] | None,
        option("Also show these columns, which the model does not use.", metavar="COL"),
    ] = None,
    zero_based: ZeroBased = False,
    reading: ReadOptions,
    machine: MachineOptions,
) -> None:
    """Write one HTML page on a model and its data."""
    with plain_errors():
        from dualsvm._tables.commands.report import run_report

        run_report(model, data, output, target, show or [], zero_based, reading, machine)


app.command()(export)
