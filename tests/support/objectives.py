"""Objectives that train nothing, for the search engine. Their `shards` is a folder in which they note each trial."""

import os
import signal
import time
from pathlib import Path

from shardline.errors import SettingError
from shardline.models.search.objective import Objective, Result
from shardline.spec.train import TrainSettings
from shardline.training.assignment import Assignment
from shardline.training.recipe import Recipe
from support.programs import wait_until


def assignment(notes, folder=None, **train):
    """With a `search` only so that the settings allow workers. The objectives have spaces of their own."""
    notes.mkdir(exist_ok=True)
    settings = TrainSettings(model="gbdt", search={"options": {"unused": [0]}}, **train)
    folder = folder or str(notes / "checkpoints")
    return Assignment(pipeline="bowl", recipe=Recipe(settings=settings), shards=str(notes), folder=folder)


def runs(notes):
    """The number and the process of each trial that was begun."""
    return [tuple(map(int, line.split())) for line in (notes / "runs").read_text().splitlines()]


class Bowl(Objective):
    """The least loss is 0, at x = 2 with the round shape."""

    def portfolio(self):
        return [{"x": 0.0, "shape": "flat"}, {"x": 50.0, "shape": "unheard of"}]

    def suggest(self, trial, finished):
        return {"x": trial.suggest_float("x", -10, 10), "shape": trial.suggest_categorical("shape", ["flat", "round"])}

    def run(self, params, allowance):
        self.notes = Path(self.assignment.shards)
        with (self.notes / "runs").open("a") as file:
            file.write(f"{allowance.number} {os.getpid()}\n")
        self.before(allowance)
        loss = (params["x"] - 2) ** 2 + (params["shape"] != "round")
        return Result(loss, {"model/x": repr(params["x"]).encode()}, {"threads": allowance.threads})

    def before(self, allowance):
        pass


class Interrupted(Bowl):
    def before(self, allowance):
        if allowance.number == 8:
            raise KeyboardInterrupt


class Killed(Bowl):
    """Trial 1 kills its worker while trial 0 is under way, and that goes on until a third has begun."""

    def before(self, allowance):
        if allowance.number == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if allowance.number == 0:
            wait_until(lambda: len(runs(self.notes)) > 2, "the killed worker's successor")


class AlwaysKilled(Bowl):
    def before(self, allowance):
        os.kill(os.getpid(), signal.SIGKILL)


class Refused(Bowl):
    def before(self, allowance):
        raise SettingError(("train", "options"), f"trial {allowance.number} is refused")


class Endless(Bowl):
    """All but the first trial wait for their deadline."""

    def reserve(self, finished):
        return 3599.8

    def before(self, allowance):
        if not allowance.is_required:
            time.sleep(max(0, allowance.seconds_left))
