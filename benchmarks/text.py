"""Accuracy on short texts, with the file that `init` writes, beside scikit-learn's TF-IDF and logistic regression.

python benchmarks/text.py FOLDER

Each NAME.csv in the folder is a data set, with the columns `text` and `label`. Both sides learn from the run's own
splits: scikit-learn from the train and validation splits together. They are scored on its test split.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import shardline
from shardline.compute.dataset import Dataset
from shardline.store.artifact import Artifact

SINGLE_CALLS = 200


def rows_of(dataset: Dataset, *splits: str) -> tuple[np.ndarray, np.ndarray]:
    table = pa.concat_tables(table for split in splits for table in dataset.tables(split, ["text", "label"]))
    texts = np.array([text or "" for text in table["text"].to_pylist()], object)
    return texts, np.array([str(label) for label in table["label"].to_pylist()])


def peer_accuracies(dataset: Dataset) -> list[float]:
    """With the defaults, and with word pairs and a weaker penalty."""
    peers = [
        make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000)),
        make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=10, max_iter=1000)),
    ]
    learnt = rows_of(dataset, "train", "validation")
    return [peer.fit(*learnt).score(*rows_of(dataset, "test")) for peer in peers]


def milliseconds_a_row(session: onnxruntime.InferenceSession, texts: np.ndarray) -> float:
    """The median, in calls of one row each."""
    seconds = []
    for text in texts[:SINGLE_CALLS]:
        started = time.thread_time()
        session.run(None, {"text": np.array([text], object)})
        seconds.append(time.thread_time() - started)
    return 1000 * float(np.median(seconds))


def measure(source: Path, folder: Path) -> list[str]:
    file = shardline.init(source, "label", folder / "pipeline.yaml")
    run = shardline.run(file, root=folder / "root", until="export", set={"export": ["onnx"]})
    dataset = Dataset.of(Artifact.open(run.steps["ingest"].uri))
    texts, labels = rows_of(dataset, "test")

    path = Path(run.steps["export"].uri, "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    (predicted,) = session.run(["label"], {"text": texts})
    accuracies = [np.mean(predicted == labels), *peer_accuracies(dataset)]
    return [
        source.stem,
        f"{len(texts):,}",
        *(f"{accuracy:.4f}" for accuracy in accuracies),
        f"{path.stat().st_size / 1e6:.1f}",
        f"{milliseconds_a_row(session, texts):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    sources = sorted(parser.parse_args().folder.glob("*.csv"))
    if not sources:
        parser.error("the folder holds no .csv file")
    print("| data | test rows | Shardline | scikit-learn | with pairs, C=10 | ONNX, MB | one row, ms |")
    print("| --- " * 7 + "|")
    for source in sources:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {' | '.join(measure(source, Path(folder)))} |", flush=True)


if __name__ == "__main__":
    main()
