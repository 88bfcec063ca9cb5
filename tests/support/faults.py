"""A nightly job under faults: starting it, holding it at a chosen moment, and judging what it leaves."""

import json
import os
import random
import re
import subprocess
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
import psutil
import pyarrow as pa
import pyarrow.dataset
import xxhash

import shardline
from support import cli
from support.data import FAST, SPLITS, customers, write_csv
from support.programs import wait_until

HOOK = Path(__file__).parents[1] / "faults/hook"
DATA_STEPS = ("ingest", "join", "validate", "transform")
DAYS, ROWS_PER_DAY = 3, 2000


def write_day(folder, day, seed):
    write_csv(customers(ROWS_PER_DAY, seed), folder / f"source/{day}.csv")


class Night:
    """A job with several partitions and shards, which publishes its model and scores its source."""

    def __init__(self, folder, store=None, struck="predict", **settings):
        """A fault in a data step needs no model to show, so such a run ends with its shards."""
        self.until = "transform" if struck in DATA_STEPS else "predict"
        self.folder, self.file, self.mark = folder, folder / "pipeline.yaml", uuid.uuid4().hex
        self.root, self.models = (f"{store or folder / 'work'}/{name}" for name in ("root", "models"))
        (folder / "work/source").mkdir(parents=True, exist_ok=True)
        for day in range(DAYS):
            write_day(folder / "work", day, day)
        pipeline = {
            "name": "churn",
            "root": self.root,
            "source": {"uri": "work/source", "partition_size": "64KB"},
            "label": "churned",
            "features": {"exclude": ["tier", "spend"]},
            "shards": {"size": "200KB"},
            "publish": self.models,
            "predict": {"uri": "work/source", "keep": ["customer_id"]},
        }
        self.file.write_text(json.dumps(pipeline | FAST | settings))

    @contextmanager
    def started(self, hold_at=0):
        """The command, in a process group of its own as under a shell. It must leave no process behind."""
        (log := self.folder / f"operations-{self.mark}").write_text("")
        path = os.pathsep.join(filter(None, [str(HOOK), os.environ.get("PYTHONPATH")]))
        hook = {"FAULT_LOG": str(log), "FAULT_BELOW": f"{self.folder}/work/", "FAULT_HOLD_AT": str(hold_at)}
        environment = os.environ | hook | {"PYTHONPATH": path, "FAULT_MARK": self.mark, "TMPDIR": str(self.folder)}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        command = [*cli.COMMAND, "run", self.file, "--until", self.until, "--json"]
        with subprocess.Popen(command, env=environment, **options) as process:
            try:
                yield process
                process.communicate(timeout=300)
                wait_until(lambda: not self.processes(), "the run's processes to end", 10)
            finally:
                for left in self.processes():
                    left.kill()

    def held(self, process):
        """The process that has stopped at the chosen operation."""

        def stopped():
            assert process.poll() is None, "the run ended before its fault"
            return next((one for one in self.processes() if status(one) == psutil.STATUS_STOPPED), None)

        return wait_until(stopped, "the run to be held")

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] if process.environ().get("FAULT_MARK") == self.mark else []
        return found

    def operations(self):
        return [line[10:].rstrip() for line in (self.folder / f"operations-{self.mark}").read_text().splitlines()]

    def finished_work(self):
        """The steps that have an artifact, and how many markers there are of each kind."""
        fs, root = fsspec.url_to_fs(self.root, use_listings_cache=False)
        steps = {path.split("/")[-3] for path in fs.glob(f"{root}/*/*/committed.json")}
        markers = [json.loads(fs.cat_file(path))["partition"] for path in fs.glob(f"{root}/_partitions/*.json")]
        return steps, Counter(map(_kind_of_marker, markers))

    def recovers(self, clean, keeps_work=True):
        """Whatever is published now is right, and a rerun is right too without redoing what was finished."""
        steps, marked = self.finished_work()
        for version in shardline.versions(self.file):
            assert content(version.uri)["model.onnx"] == clean["model"]
        rerun = shardline.run(self.file, until=self.until)
        assert_right(rerun.as_json()["steps"], clean)
        assert [version.number for version in shardline.versions(self.file)] == [1] * ("publish" in rerun.steps)
        if keeps_work:
            assert steps <= {name for name, step in rerun.steps.items() if step.cached}
            ingest, transform = (rerun.steps[name].manifest.details for name in ("ingest", "transform"))
            if "ingest" not in steps:
                assert ingest["reused_partitions"] == marked["ingest"]
            elif "transform" not in steps:
                assert transform["reused_plan"] + transform["reused_shards"] == marked["transform"]
            elif "predict" in rerun.steps.keys() - steps:
                predict = rerun.steps["predict"].manifest.details
                assert predict["reused_files"] == marked["predictions"]
                # Its copy of the source is removed once all is scored, which here is one file.
                assert predict["reused_partitions"] == marked["predict"] or marked["predictions"]

    def ends_clearly(self, process, clean):
        """It is right, or it says in one line that a retry is worth it. Returns that line."""
        out, err = process.communicate(timeout=300)
        if process.returncode == 0:
            assert_right(json.loads(out)["steps"], clean)
            return None
        assert (process.returncode, "Traceback" in err) == (1, False), err
        (message,) = re.findall(r"^error: .+", err, re.MULTILINE)
        return message


def status(process):
    with suppress(psutil.Error):
        return process.status()


def content(uri):
    """The checksum of every file that a glob of the folder would find."""
    fs, path = fsspec.url_to_fs(uri, use_listings_cache=False)
    return {name.removeprefix(f"{path}/"): xxhash.xxh3_64_hexdigest(fs.cat_file(name)) for name in fs.find(path)}


def ids(uri, folders):
    fs, path = fsspec.url_to_fs(uri, use_listings_cache=False)
    tables = [
        pyarrow.dataset.dataset(f"{path}/{folder}", filesystem=fs).to_table(["customer_id"]) for folder in folders
    ]
    return pa.concat_tables(tables)["customer_id"].to_pylist()


def result(steps):
    """What a run gave, read with nothing of ours. Each row must be there once."""
    for step, folders in (("ingest", SPLITS), ("predict", ["predictions"])):
        if step in steps:
            found = ids(steps[step]["uri"], folders)
            assert len(found) == len(set(found)) == DAYS * ROWS_PER_DAY
    files = {step: content(steps[step]["uri"]) for step in (*DATA_STEPS, "predict") if step in steps}
    for listed in files.values():
        del listed["manifest.json"]
    return files | ({"model": content(steps["publish"]["model"])["model.onnx"]} if "publish" in steps else {})


def assert_right(steps, clean):
    found = result(steps)
    assert found == {name: clean[name] for name in found}


def moment(operations, step, seed):
    """A seeded operation between a step's first and its last, counted from 1."""
    first = next(n for n, path in enumerate(operations, 1) if path.startswith(f"root/{step}/"))
    last = next(n for n, path in enumerate(operations, 1) if n > first and path.startswith("root/runs/"))
    return random.Random(f"{step} {seed}").randint(first, last)


def _kind_of_marker(marker):
    """Its step, except for the markers of predictions, of a part's summaries and of landed files."""
    if "predictions/" in str(marker):
        return "predictions"
    if [attachment["path"] for attachment in marker["attachments"]] == ["summaries"]:
        return "summaries"
    if "readings" in marker and "ranges" not in marker:
        return "landed files"  # A partition is finished once its survey has been saved too.
    return marker["folder"].split("/")[0]
