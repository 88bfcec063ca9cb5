"""The versions that are being served, and keeping them up to date.

A new version is loaded and warmed beside the old one, and takes its place in one assignment. A request holds on to
the version that it started with, so none is dropped.
"""

import gc
import random
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import xxhash

from shardline import progress
from shardline.errors import InputError, ShardlineError
from shardline.export.model import Model, is_part_of
from shardline.publishing import damage
from shardline.serving.choosing import Choice, Chooser
from shardline.serving.metrics import Metrics
from shardline.serving.rows import RowScorer
from shardline.serving.settings import Canary, ModelSettings
from shardline.serving.trouble import Trouble, cause
from shardline.store import files
from shardline.store.repository import Version

# A fault that all versions share, such as a join's table being gone, should be reported soon.
_MOST_FALLBACKS = 3


@dataclass(frozen=True)
class Served:
    choice: Choice
    scorer: RowScorer

    @property
    def version(self) -> str:
        return self.choice.version

    @property
    def name(self) -> str:
        return self.scorer.model.description.name


class Follower:
    def __init__(self, settings: ModelSettings, canary: Canary | None, metrics: Metrics) -> None:
        """Load what is to be served now, or else an earlier version, or raise."""
        self._settings = settings
        self._metrics = metrics
        self._chooser = Chooser(settings.uri, canary)
        self._not_following = Trouble()
        self._not_refreshing = Trouble()
        self.served: tuple[Served, ...] = ()
        """The model's version, and then the stable one if there is a canary."""
        choices = self._chooser.choose()
        try:
            self._serve(choices)
        except ShardlineError as error:
            if not self._fall_back(choices):
                raise
            self._report_failure(f"cannot change to version {choices[0].version}", error)

    @property
    def follows(self) -> bool:
        return self._chooser.follows

    def start(self) -> None:
        # Each has a thread, so that reading a large table does not hold up a rollback.
        threading.Thread(target=self._keep_following, name="versions", daemon=True).start()
        threading.Thread(target=self._keep_refreshing, name="tables", daemon=True).start()

    def pick(self, routing_key: str | None) -> Served:
        """The version for a request. Those with the same key get the same one."""
        served = self.served
        if len(served) == 1:
            return served[0]
        draw = random.random() if routing_key is None else xxhash.xxh32_intdigest(routing_key.encode()) / 2**32
        return served[0] if draw < served[0].choice.share else served[1]

    def describe(self) -> str:
        """Like `version 3`, or `version 4 (10%) and version 3 (90%)`."""
        served = self.served
        if len(served) > 1:
            return " and ".join(f"version {one.version} ({100 * one.choice.share:g}%)" for one in served)
        return f"version {served[0].version}" if served[0].choice.record else "the export"

    def _fall_back(self, choices: list[Choice]) -> bool:
        """Serve an earlier version, as a server that had not been restarted would. Returns whether one loads."""
        for choice in islice(self._chooser.fallbacks(choices), _MOST_FALLBACKS):
            with suppress(ShardlineError):
                self._serve([choice])
                return True
        return False

    def _keep_following(self) -> None:
        while True:
            time.sleep(self._settings.poll)
            self._follow()

    def _follow(self) -> None:
        subject = "cannot look for a new version"
        try:
            choices = self._chooser.choose()
            if choices != [served.choice for served in self.served]:
                subject = f"cannot change to version {choices[0].version}"
                self._serve(choices)
                self._not_following.over()
                progress.watcher().notice(f"now serving {self.describe()}")
                gc.collect()  # The command collects so seldom that the old model would stay for long.
            self._not_following.over("the repository can be followed again")
        except Exception as error:  # Whatever went wrong, what is loaded can still answer.
            self._report_failure(subject, error)

    def _report_failure(self, subject: str, error: Exception) -> None:
        self._metrics.load_failures.labels("version").inc()
        self._not_following.warn(f"{subject}, so serving {self.describe()}", cause(error))

    def _serve(self, choices: list[Choice]) -> None:
        self.served = tuple(Served(choice, self._scorer_for(choice)) for choice in choices)
        self._metrics.show_versions({choice.version: choice.share for choice in choices})

    def _scorer_for(self, choice: Choice) -> RowScorer:
        for served in self.served:
            if served.choice.record == choice.record:
                return served.scorer
        if choice.record:
            _check_intact(choice.record)
        scorer = RowScorer.open(choice.folder, self._settings.table_changes, self._settings.params)
        for notice in scorer.notices:
            progress.watcher().notice(notice)
        for warning in scorer.warnings:
            progress.watcher().warning(warning)
        self._metrics.loaded.labels(choice.version).set_to_current_time()
        return scorer

    def _keep_refreshing(self) -> None:
        while True:
            time.sleep(self._settings.refresh)
            self._refresh()

    def _refresh(self) -> None:
        try:
            for served in self.served:
                for join in served.scorer.refresh_tables():
                    progress.watcher().notice(f"version {served.version} has read the table of {join} again")
                self._metrics.loaded.labels(served.version).set_to_current_time()
            self._not_refreshing.over("the joins' tables can be read again")
        except Exception as error:  # The old tables are better than none.
            self._metrics.load_failures.labels("tables").inc()
            self._not_refreshing.warn("cannot read the joins' tables again, so still using the old ones", cause(error))


def _check_intact(version: Version) -> None:
    """Refuse a model that has changed since it was exported. With a flipped bit it may load, and answer wrongly."""
    model = Model.open(version.uri)
    damaged: list[str] = []
    with suppress(ShardlineError, OSError):  # A server need not have access to the root, which holds the checksums.
        damaged = damage.damaged_files(version)
    for path in damaged:
        if is_part_of(path, model.description.formats[model.format]):
            raise InputError(f"{files.join(version.uri, path)} is damaged or gone; restore it, or roll back")
