"""The references list exactly what is released. A flag or an argument in them must stay."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from dualsvm._libsvm.commands import predict as libsvm_predict
from dualsvm._libsvm.commands import scale as libsvm_scale
from dualsvm._libsvm.commands import train as libsvm_train
from dualsvm._tables.commands.app import app

DOCS = Path(__file__).parents[1] / "docs"
SUBCOMMANDS = typer.main.get_command(app).commands


def read(page):
    return (DOCS / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read(page), re.S)


def documented_flags(page, *headings):
    """Each flag that heads a row of a table in these sections, and the row's second cell."""
    sections = dict(part.split("\n", 1) for part in read(page).split("\n## ")[1:])
    text = "\n".join(sections[heading] for heading in headings)
    rows = re.findall(r"^\| (`-.*?) \| ?(.*?) \|", text, re.M)
    return {flag: cell for names, cell in rows for flag in re.findall(r"`(-[\w-]+)", names)}


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_a_subcommands_flags_and_defaults_are_those_of_its_reference(name):
    shared = ["Options of fit and tune"] if name in ("fit", "tune") else []
    documented = documented_flags("tables.md", name, *shared)
    if name in ("fit", "tune", "predict", "report"):
        documented |= documented_flags("table-files.md", "Options for reading and computing")
    options = [each for each in SUBCOMMANDS[name].params if each.param_type_name == "option"]
    assert {flag for each in options for flag in each.opts + each.secondary_opts} == set(documented)
    for option in options:
        flag = option.opts[0]
        if option.default not in (None, False) or type(option.default) in (int, float):
            assert documented[flag] == f"`{flag if option.default is True else option.default}`"


@pytest.mark.parametrize("module", [libsvm_train, libsvm_predict, libsvm_scale])
def test_a_libsvm_commands_flags_are_those_of_its_reference_and_its_help(module):
    command = module.COMMAND
    in_help = set(re.findall(r"^  (-[\w-]+)", command.usage, re.M)) - {"--help"}
    flags = {"-wi" if flag == "-w" else flag for flag in command.flags}
    assert flags == set(documented_flags("libsvm-tools.md", command.name)) == in_help


@pytest.mark.parametrize("page", ["getting-started.md", "kernels.md", "certificate.md"])
def test_a_pages_programs_print_what_it_shows(page, capsys):
    programs = re.findall(r"```python\n(.*?)```\n```text\n(.*?)```", read(page), re.S)
    assert programs
    for program, shown in programs:
        exec(program, {})
        assert capsys.readouterr().out == shown


@pytest.mark.parametrize("page", ["libsvm-tools.md", "model-format.md", "tuning.md"])
def test_a_pages_programs_run_as_they_stand(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    programs = blocks(page, "python")
    assert programs
    for program in programs:
        exec(program, {})


def test_the_walk_through_the_subcommands_runs_as_it_stands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (script,), (program,) = blocks("tables.md", "sh"), blocks("tables.md", "python")
    making, *commands = (shlex.split(line, comments=True)[1:] for line in script.splitlines())
    subprocess.run([sys.executable, *making], check=True)
    assert {words[0] for words in commands} == set(SUBCOMMANDS)
    for words in commands:
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    exec(program, {})
