"""Saying which split gave the scores, and how to overrule it."""

from dualsvm._runtime.wording import counted, quote, quoted
from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.learning.scores import format_score, metric_title
from dualsvm._tables.learning.search import Findings


def split_title(examples: TableExamples, findings: Findings) -> str:
    split = findings.split
    title = f"{len(split.folds)}-fold cross-validation"
    if examples.groups is not None or split.relations.identifiers:
        title += " by group"
    if split.order_by is not None:
        title += f", on later rows by {quote(split.order_by)}"
    return title


def split_sentences(examples: TableExamples, findings: Findings, metric: str) -> list[str]:
    split = findings.split
    relations = split.relations
    check = findings.time_check
    sentences = []
    if check is not None:
        later = f"{metric_title(metric)} {format_score(check.later_score, metric)}"
        shuffled = format_score(check.shuffled_score, metric)
        both = f"Later rows by {quote(check.name)} scored {later}, and shuffled folds {shuffled}."
        if check.is_much_worse:
            sentences.append(f"{both} So each fold is predicted from the rows before it.")
        else:
            sentences.append(f"{both} That is no clear loss, so the folds are shuffled.")
    elif split.order_by is None:
        sentences.append("The folds are shuffled.")
    else:
        sentences.append("Each fold is predicted from the rows before it.")

    if examples.group_by is not None:
        sentences.append(f"Rows that agree in {quote(examples.group_by)} share a fold.")
    if relations.identifiers:
        sentences.append(
            f"Rows that agree in {quoted(relations.identifiers)} share a fold, so the score is for "
            "values that the model has not seen. For an ordinary category, use --categorical."
        )
    if relations.n_copies:
        copies = counted(relations.n_copies, "row")
        sentences.append(f"Each copy shares a fold with the row that it repeats ({copies}).")

    is_inferred = relations.identifiers or relations.n_copies or (check and check.is_much_worse)
    if examples.cells is not None and examples.order_by is None:
        overrule = "--split shuffled, " if is_inferred else ""
        sentences.append(f"To overrule this, use {overrule}--group COL or --order-by COL.")
    elif is_inferred and examples.order_by is None:
        sentences.append("To overrule this, use --split shuffled.")
    if findings.choice.is_nested:
        sentences.append(
            "The choices above were made again without each fold, so they do not flatter its score."
        )
    return sentences
