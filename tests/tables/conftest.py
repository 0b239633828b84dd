import json
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from dualsvm._tables.commands.app import app


class Command:
    """Runs `dualsvm` in this process."""

    def __call__(self, line, exit_code=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    def json(self, line):
        return json.loads(self(line + " --json").stdout)

    def error(self, line):
        result = self(line, exit_code=1)
        assert result.stdout == ""
        assert result.stderr.startswith("Error: ")
        return result.stderr


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()


@pytest.fixture
def birds(tmp_path):
    """A table in birds.csv with two classes in `sex`, three in `kind`, and a quantity in `eggs`."""
    rng = np.random.default_rng(0)
    kind, is_male = np.arange(90) % 3, rng.random(90) < 0.4
    wing = (20 + 4 * kind + rng.normal(size=90)).round(1)
    mass = (3000 + 900 * is_male + rng.normal(0, 300, 90)).round()
    frame = pd.DataFrame(
        {
            "id": np.arange(1, 91),
            "note": [f"seen by the hut on day {day}" for day in range(90)],
            "site": rng.choice(["north", "south", "west"], 90),
            "wing": np.where(np.arange(90) % 20 == 7, np.nan, wing),
            "mass": mass,
            "sex": np.where(is_male, "male", "female"),
            "kind": np.array(["auk", "gull", "tern"])[kind],
            "eggs": (1000 + 50 * wing + rng.normal(0, 20, 90)).round(2),
        }
    )
    frame.to_csv(tmp_path / "birds.csv", index=False)
    return frame


@pytest.fixture
def messages(tmp_path):
    """A table in messages.csv, where four in five of the texts hold their topic's own word."""
    rng = np.random.default_rng(0)
    filler = ["please", "help", "my", "the", "today", "again", "now", "with", "about", "thanks"]
    topics = np.array(["card", "loan", "refund"])[np.arange(60) % 3]
    words = [[*rng.choice(filler, 4), *[topic] * (row % 5 > 0)] for row, topic in enumerate(topics)]
    frame = pd.DataFrame({"message": [" ".join(rng.permutation(each)) for each in words]})
    frame["urgent"] = np.where(frame["message"].str.contains("now"), "yes", "no")
    frame["hours"] = (rng.random(60) + 3 * frame["message"].str.contains("again")).round(2)
    frame["topic"] = topics
    frame.to_csv(tmp_path / "messages.csv", index=False)
    return frame
