"""Frames as the sources of `init` and `run`, and what a run shows."""

import os
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline


def ingested(source, root, **settings):
    return shardline.run({"name": "a", "source": source, "label": "y"}, root=root, until="ingest", **settings)


def rows(start=0):
    return pd.DataFrame({"x": [f"v{n % 7}" for n in range(60)], "y": [n + 0.5 for n in range(start, start + 60)]})


def test_a_frame_is_cached_by_its_values(tmp_path):
    frame = rows()
    assert not ingested(frame, tmp_path).steps["ingest"].cached
    table = pa.Table.from_pandas(frame)
    in_chunks = pa.concat_tables([table[:11], table[11:]]).to_reader()
    for same in (frame.astype({"x": "category"}), pl.from_pandas(frame).lazy(), in_chunks):
        assert ingested(same, tmp_path).steps["ingest"].cached
    for key in ("source", "source.uri"):
        assert ingested("elsewhere.csv", tmp_path, set={key: frame}).steps["ingest"].cached
    frame.loc[59, "y"] = 0
    assert not ingested(frame, tmp_path).steps["ingest"].cached


def test_a_damaged_copy_is_saved_again(tmp_path):
    pipeline = {"name": "a", "source": rows(), "label": "y", "root": str(tmp_path)}
    copy = Path(shardline.load(pipeline).source.uri)
    copy.write_bytes(bytes(copy.stat().st_size))
    assert pq.read_table(shardline.load(pipeline).source.uri).to_pydict() == rows().to_dict("list")


def test_the_file_of_init_runs_without_the_frame(tmp_path):
    shardline.init(rows(), "y", tmp_path / "first/pipeline.yaml")
    shutil.move(tmp_path / "first", tmp_path / "moved")
    run = shardline.run(tmp_path / "moved/pipeline.yaml", until="ingest")
    assert sum(run.steps["ingest"].rows.values()) == 60
    assert repr(run) == "<Run y: ran to ingest>"
    assert "Output" in run._repr_html_()
    with pytest.raises(shardline.InputError, match="the run has no model"):
        shardline.predict(run, rows())


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (rows(), "the pipeline: found a DataFrame, which can only stand for a source"),
        ({"name": "a", "source": rows(), "label": rows()["y"]}, "label: found a Series"),
        ({"name": "a", "source": rows(), "lable": "y"}, "did you mean 'label'"),
    ],
)
def test_a_mistake_saves_nothing(tmp_path, pipeline, message):
    with pytest.raises(shardline.InputError, match=message):
        shardline.run(pipeline, root=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_settings_that_hold_themselves_are_refused():
    endless = {}
    endless.update(a=endless, b=endless)
    with pytest.raises(shardline.InputError, match="nested more than"):
        shardline.load({"source": rows(), "features": endless})


def test_a_source_a_join_and_a_batch_as_frames(trained):
    assert trained.steps["predict"].rows == {"predictions": 7}
    assert pq.read_metadata(shardline.lineage(trained.model)["source"]["uri"]).num_rows == 600


def test_clean_removes_only_the_old_frames_that_nothing_needs(trained, pipeline, tmp_path):
    root = shutil.copytree(pipeline["root"], tmp_path / "root")
    other = {"name": "other", "label": "y", "root": str(root)}
    unused = shardline.load({**other, "source": rows(1)}).source.uri
    named = shardline.load({**other, "source": rows(2)}).source.uri
    for file in root.rglob("*"):
        os.utime(file, (1e9, 1e9))
    shardline.load({**other, "source": rows(3)})

    garbage = shardline.clean({**other, "source": named}, delete=True)
    assert [item.uri for item in garbage if item.kind == "saved frame"] == [unused]
    assert len(list(root.glob("_frames/*"))) == 5


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += f" {data}"


def test_the_summary(trained):
    html = trained._repr_html_()
    page = Page(html)
    details = trained.steps["evaluate"].manifest.details
    assert f"rmse {trained.metrics['rmse']:.4f} {details['baseline']['rmse']:.4f}" in page.text
    assert trained.warnings
    for text in (*trained.steps, *trained.warnings, trained.published, trained.report):
        assert text in page.text
    assert page.tags == {"div", "b", "table", "tr", "th", "td", "code"}
    assert set(re.findall(r"[ \"]color: (\w+|#)", html)) == {"inherit"}
    assert re.fullmatch(r"<Run houses: published version 1, rmse [\d.]+, \d warnings?>", repr(trained))
