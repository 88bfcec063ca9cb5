"""ONNX Runtime alone: it scores the click log's rows, which are arrays in memory before the clock starts.

Run as `predict_peer.py MODEL.onnx ROWS.parquet OUT.npy`. It prints its best setting and its costs as JSON: with
texts as Python strings, which is how its manual gives them, and as C strings, which is how `predict` does.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq

BATCH_SIZES = (1024, 2048, 8192)
TRIAL_ROWS = 8 * max(BATCH_SIZES)


class Setting(NamedTuple):
    batch_size: int
    callers: int
    """Threads that each call the session with batches of their own."""
    threads_in_call: int


class Timed(NamedTuple):
    wall: float
    cpu: float
    probabilities: np.ndarray


def as_array(column: pa.ChunkedArray) -> np.ndarray:
    """Equal texts share one Python object, which the runtime reads faster than one for each cell."""
    if not pa.types.is_string(column.type):
        return column.cast(pa.float64()).to_numpy()
    encoded = column.fill_null("").combine_chunks().dictionary_encode()
    return encoded.dictionary.to_numpy(zero_copy_only=False).take(encoded.indices.to_numpy())


def as_c_strings(values: np.ndarray) -> np.ndarray:
    return values.astype("S16") if values.dtype == object else values


def open_session(model: str, threads_in_call: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads_in_call
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def score(session: onnxruntime.InferenceSession, arrays: dict[str, np.ndarray], rows: int, setting: Setting) -> Timed:
    def score_batch(start: int) -> np.ndarray:
        batch = {name: values[start : start + setting.batch_size] for name, values in arrays.items()}
        _, probabilities = session.run(["label", "probabilities"], batch)
        return probabilities

    started = time.perf_counter()
    cpu_before = time.process_time()
    with ThreadPoolExecutor(setting.callers) as pool:
        batches = list(pool.map(score_batch, range(0, rows, setting.batch_size)))
    return Timed(time.perf_counter() - started, time.process_time() - cpu_before, np.concatenate(batches))


def main(model: str, source: str, out: str) -> None:
    cores = len(os.sched_getaffinity(0))
    sessions = {threads: open_session(model, threads) for threads in {1, cores}}
    file = pq.ParquetFile(source)
    rows = file.metadata.num_rows
    arrays = {input.name: as_array(file.read([input.name])[0]) for input in sessions[1].get_inputs()}

    trials = {}
    for batch_size, (callers, threads_in_call) in product(BATCH_SIZES, [(cores, 1), (1, cores)]):
        setting = Setting(batch_size, callers, threads_in_call)
        trials[setting] = score(sessions[threads_in_call], arrays, min(rows, TRIAL_ROWS), setting).wall
    best = min(trials, key=trials.__getitem__)

    session = sessions[best.threads_in_call]
    timed = score(session, arrays, rows, best)
    np.save(out, timed.probabilities)
    with_c_strings = score(session, {name: as_c_strings(values) for name, values in arrays.items()}, rows, best)
    costs = {"Python strings": [timed.wall, timed.cpu], "C strings": [with_c_strings.wall, with_c_strings.cpu]}
    print(json.dumps({"setting": best._asdict(), "costs": costs}))


if __name__ == "__main__":
    main(*sys.argv[1:])
