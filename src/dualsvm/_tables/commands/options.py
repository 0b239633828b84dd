"""The options that several subcommands share, in groups. Nothing heavy is imported here."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

Task = Literal["classification", "regression", "anomaly"]
Kernel = Literal["rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "tanimoto", "minmax"]
DateOrder = Literal["dmy", "mdy", "ymd"]
SplitMethod = Literal["auto", "shuffled"]
Device = Literal["cpu", "cuda"]


def option(help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, **settings)


@dataclass(frozen=True)
class ColumnOptions:
    target: Annotated[
        str | None,
        option("The column to predict. A LIBSVM file needs none.", "--target", "-t", metavar="COL"),
    ] = None
    task: Annotated[
        Task | None, option("By default, judged by the target's values. anomaly needs no target.")
    ] = None
    drop: Annotated[
        list[str] | None, option("Leave columns out. Repeat it, or write a,b.", metavar="COL")
    ] = None
    numeric: Annotated[list[str] | None, option("Use columns as numbers.", metavar="COL")] = None
    categorical: Annotated[
        list[str] | None, option("Use columns as categories.", metavar="COL")
    ] = None
    text: Annotated[list[str] | None, option("Learn from these columns' words.", metavar="COL")] = (
        None
    )
    date: Annotated[
        list[str] | None, option("Learn from these columns' dates and times.", metavar="COL")
    ] = None
    scale: Annotated[bool, option("Put the numbers on one scale.")] = True
    match_case: Annotated[
        bool, option("Keep 'a' and 'A' apart as classes and categories.", "--match-case")
    ] = False


@dataclass(frozen=True)
class ScoringOptions:
    folds: Annotated[int, option("Cross-validation folds; 0 for none.", min=0, metavar="N")] = 5
    group: Annotated[
        str | None, option("Rows that agree in this column share a fold.", metavar="COL")
    ] = None
    order_by: Annotated[
        str | None, option("Validate on rows that are later in this column.", metavar="COL")
    ] = None
    split: Annotated[
        SplitMethod,
        option("shuffled does not look for copies, repeating identifiers or an order in time."),
    ] = "auto"
    false_alarms: Annotated[
        float | None,
        option("For anomalies: the share of normal rows to flag (0.05).", metavar="RATE"),
    ] = None
    metric: Annotated[
        str | None,
        option(
            "The score that counts. Classes: balanced_accuracy (default), accuracy, f1_macro, and "
            "with two, f1 or roc_auc. Regression: r2 (default), rmse, mae.",
            metavar="NAME",
        ),
    ] = None
    seed: Annotated[int, option("Shuffles the folds.", min=0, max=10**9, metavar="N")] = 0
    json: Annotated[bool, option("Print the results as JSON.", "--json")] = False


@dataclass(frozen=True)
class ModelOptions:
    kernel: Annotated[
        Kernel | None, option("How rows are compared: rbf, or with text a linear model.")
    ] = None
    class_weight: Annotated[
        list[str] | None,
        option(
            "balanced, none, or weights such as yes=5,no=1. By default, as suits --metric.",
            metavar="TEXT",
        ),
    ] = None
    probability: Annotated[
        bool, option("Learn class probabilities too, for predict --probabilities.", "--probability")
    ] = False
    epsilon: Annotated[
        float | None,
        option(
            "Regression: errors that cost nothing, in the target's standard deviations (0.1).",
            min=0,
            metavar="X",
        ),
    ] = None
    degree: Annotated[int, option("Of the poly kernel.", min=0, metavar="N")] = 3
    coef0: Annotated[float, option("Of the poly and sigmoid kernels.", metavar="X")] = 0.0
    tol: Annotated[float, option("How near to optimal each fit must be.", metavar="X")] = 1e-3
    max_iter: Annotated[
        int | None, option("Stop each fit after so many steps.", min=1, metavar="N")
    ] = None
    max_time: Annotated[
        float | None, option("Stop each fit after so long.", min=0, metavar="SECONDS")
    ] = None


@dataclass(frozen=True)
class ReadOptions:
    separator: Annotated[
        str | None, option("Between cells. By default: , ; | or tab, as found.", metavar="MARK")
    ] = None
    decimal: Annotated[
        str | None, option("The decimal mark, '.' or ','. By default, as found.", metavar="MARK")
    ] = None
    encoding: Annotated[str, option("Such as cp1252 or utf-16.", metavar="NAME")] = "utf-8"
    sheet: Annotated[str | None, option("A spreadsheet's sheet.", metavar="NAME")] = None
    header_row: Annotated[
        int | None, option("The row of column names, from 1.", min=1, metavar="N")
    ] = None
    no_header: Annotated[
        bool, option("There are no column names. Name columns by position, from 1.", "--no-header")
    ] = False
    date_order: Annotated[
        DateOrder | None, option("Of day, month and year in 01/02/2024. By default, as found.")
    ] = None
    missing: Annotated[
        list[str] | None,
        option("What means 'no value', in place of NA, null, ? and the like.", metavar="TEXT"),
    ] = None
    unreadable: Annotated[
        Literal["stop", "empty", "skip-row"],
        option("What to do about a cell or a row that cannot be read."),
    ] = "stop"


@dataclass(frozen=True)
class MachineOptions:
    device: Annotated[Device, option("cuda computes on an NVIDIA GPU.")] = "cpu"
    jobs: Annotated[
        int | None, option("Threads. By default, every core.", "--jobs", "--n-jobs", metavar="N")
    ] = None
    cache_size: Annotated[
        float | None, option("Memory for kernel values.", min=0, metavar="MB")
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a command's dataclass parameters as an option of its own."""
    groups = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        kind = parameter.annotation
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            groups[parameter.name] = kind
            flat += inspect.signature(kind).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def gather(**values: Any) -> None:
        for name, group in groups.items():
            fields = {field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            values[name] = group(**fields)
        command(**values)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat]
    gather.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather
