"""The manual's cells in a Jupyter kernel, which has a running event loop, no terminal and no main file."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import apache_beam
import nbformat
import pytest
from nbclient import NotebookClient
from support.manual.pages import MANUAL, blocks_of

from shardline.compute import beam_ipython
from shardline.sample.files import write_sample

GUIDE = MANUAL / "guides/notebooks.md"
MORE_CELLS = [
    "shardline.run(file)",
    "for _ in range(2): shardline.predict(run, orders.head(0))",
    "shardline.run(file, set={'label': 'retruned'})",
    "import sys; 'tensorflow' in sys.modules",
]


def shown(cell, kind):
    return "".join(output.get("data", {}).get(kind, "") for output in cell.outputs)


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


@pytest.mark.slow
def test_the_manual_in_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    write_sample(tmp_path)
    sources = [block.text for block in blocks_of(GUIDE) if block.language == "python"] + MORE_CELLS
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": tmp_path}}).execute()
    init, run, predict, _, all_formats, empty, mistake, has_tensorflow = notebook.cells

    errors = [output for cell in notebook.cells for output in cell.outputs if output.output_type == "error"]
    assert errors == mistake.outputs[-1:]
    message, report = errors[0].traceback
    assert "did you mean 'returned'" in message
    assert Path(report.removeprefix("Report: ")).exists()
    assert "note: the frame is saved as .shardline/_frames/" in printed(init)
    assert re.fullmatch(r"<Run returned: ran to evaluate, auc 0\.[78].*>", shown(run, "text/plain"))
    assert "savedmodel" in shown(all_formats, "text/html")
    assert "\n23999 " in printed(predict)
    assert printed(empty).count("UserWarning: the frame has no rows") == 2
    assert list(tmp_path.glob("beam-*")) == []
    assert shown(has_tensorflow, "text/plain") == "False"


def test_beam_still_notices_ipython_for_the_users_own_pipelines(monkeypatch):
    monkeypatch.setattr("IPython.get_ipython", object)
    with beam_ipython.unnoticed(), ThreadPoolExecutor() as other_thread:
        assert not apache_beam.pipeline.is_in_ipython()
        assert other_thread.submit(apache_beam.pipeline.is_in_ipython).result()
    assert apache_beam.pipeline.is_in_ipython()
