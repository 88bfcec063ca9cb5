import itertools
import json
import subprocess
import sys
import time
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.counted_store import counted_uri, requests
from support.programs import wait_until
from support.stores import bucket, gcs, gcs_server, minio_server, s3  # noqa: F401
from support.training import rows_at, write_shards

from shardline import InputError, ShardlineError
from shardline.shards import Shards
from shardline.shards.formats import FORMATS


def numbers(batches):
    return [batch["row"].tolist() for batch in batches]


def assert_whole(batch):
    for name, values in rows_at(np.asarray(batch["row"])).items():
        np.testing.assert_array_equal(np.asarray(batch[name]), values, strict=True)


@settings(max_examples=60)
@given(
    sizes=st.lists(st.integers(0, 60), min_size=1, max_size=20),
    batch_size=st.integers(1, 40),
    workers=st.integers(1, 9),
    seed=st.none() | st.integers(0, 9),
)
@example(sizes=[50], batch_size=8, workers=3, seed=0)
@example(sizes=[2], batch_size=32, workers=3, seed=0)
@example(sizes=[0], batch_size=4, workers=2, seed=0)
@example(sizes=[33] * 17, batch_size=2, workers=2, seed=0)
def test_workers_take_equal_steps_and_see_each_row_once(tmp_path_factory, sizes, batch_size, workers, seed):
    shards = Shards(write_shards(tmp_path_factory.mktemp("shards"), sizes))
    parts = [list(shards.batches("train", batch_size, seed=seed, worker=n, workers=workers)) for n in range(workers)]
    assert {len(part) for part in parts} == {shards.steps("train", batch_size)}
    for batch in parts[-1][:3]:
        assert_whole(batch)
    steps = [numbers(step) for step in zip(*parts, strict=True)]
    joined = [list(itertools.chain(*step)) for step in steps]
    assert sorted(itertools.chain(*joined)) == list(range(sum(sizes)))
    assert all(max(map(len, step)) - min(map(len, step)) <= 1 for step in steps)
    assert all(len(rows) == batch_size for rows in joined[:-2])
    assert all(min(batch_size // 2, sum(sizes)) <= len(rows) <= batch_size for rows in joined)
    if seed is not None:
        alone = numbers(shards.batches("train", batch_size, seed=seed))
        assert list(map(sorted, joined)) == list(map(sorted, alone))


def test_the_order_follows_the_seed_and_the_epoch(tmp_path):
    shards = Shards(write_shards(tmp_path, [100] * 9))

    def order(**options):
        return numbers(shards.batches("train", 9, **options))

    assert list(itertools.chain(*order())) == list(range(900))
    assert order(seed=1, epoch=2) == order(seed=1, epoch=2)
    assert len({str(order(seed=seed, epoch=epoch)) for seed in (0, 1) for epoch in (0, 1)}) == 4
    assert order(seed=1, start=70) == order(seed=1)[70:]
    assert len({row // 100 for row in order(seed=1)[0]}) >= 4


def test_a_worker_opens_only_its_share_of_the_shards(tmp_path):
    uri = write_shards(tmp_path, [64] * 16)
    batches = numbers(Shards(uri).batches("train", 32, seed=0, worker=1, workers=4))
    own = {row // 64 for row in itertools.chain(*batches)}
    assert len(own) == 4
    for index, path in enumerate(sorted(Path(uri, "train").iterdir())):
        if index not in own:
            path.unlink()
    assert numbers(Shards(uri).batches("train", 32, seed=0, worker=1, workers=4)) == batches


def test_a_loader_works_ahead_of_its_reader_but_not_far(tmp_path):
    shards = Shards(counted_uri(write_shards(tmp_path, [64] * 20)))  # With batches of one row, a shard is a block.
    with requests() as log:
        batches = shards.batches("train", 1)
        next(batches)

        def shards_read():
            return sum(request.kind == "read" for request in log)

        # Those of the first block and of the next two, and four more.
        wait_until(lambda: shards_read() >= 7, "the shards ahead", 30)
        assert len(list(itertools.islice(batches, 63))) == 63
        assert shards_read() == 7


@pytest.mark.parametrize("format", ["npz", "hdf5", "netcdf"])
def test_shards_of_arrays_are_deterministic_and_open_in_their_own_libraries(tmp_path, format):
    first = sorted(Path(write_shards(tmp_path / "a", [9], format=format)).glob("t*/*"))
    time.sleep(1)  # So that a time in a file would differ.
    second = sorted(Path(write_shards(tmp_path / "b", [9], format=format)).glob("t*/*"))
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]
    opener = {"npz": np.load, "hdf5": h5py.File, "netcdf": netCDF4.Dataset}[format]
    for path, rows in zip(first, (0, 9), strict=True):
        with opener(path) as arrays:
            batch = {name: arrays[name][:] for name in rows_at(np.arange(1))}
        assert len(batch["row"]) == rows
        assert_whole(batch)


def test_a_damaged_shard_is_an_error(tmp_path):
    uri = write_shards(tmp_path, [10])
    (shard,) = Path(uri, "train").iterdir()
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(ShardlineError, match="does not match its manifest"):
        list(Shards(uri).batches("train", 4))


def test_a_missing_shard_is_an_error(tmp_path):
    uri = write_shards(tmp_path, [10])
    (shard,) = Path(uri, "train").iterdir()
    shard.unlink()
    with pytest.raises(ShardlineError, match="does not match its manifest"):
        list(Shards(uri).batches("train", 4))


def test_a_shard_with_fewer_rows_than_its_manifest_says_is_an_error(tmp_path):
    uri = write_shards(tmp_path, [10])
    manifest = Path(uri, "manifest.json")
    content = json.loads(manifest.read_text())
    content["rows"]["train"] = 11
    for file in content["files"]:
        if file["path"].startswith("train/"):
            file["rows"] = 11
    manifest.write_text(json.dumps(content))
    with pytest.raises(ShardlineError, match="does not match its manifest"):
        list(Shards(uri).batches("train", 4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "valid"}, "did you mean 'validation'"),
        ({"batch_size": 0}, "at least 1"),
        ({"worker": 2, "workers": 2}, "from 0 to workers - 1"),
        ({"start": 4}, "from 0 to 3"),
    ],
)
def test_wrong_arguments_are_told_at_once(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Shards(write_shards(tmp_path, [10])).batches(**{"split": "train", "batch_size": 4} | options)


@pytest.mark.parametrize("format", FORMATS)
def test_shards_stream_from_an_object_store(bucket, tmp_path, format):  # noqa: F811
    remote, local = (Shards(write_shards(root, [30, 5, 41], format=format)) for root in (bucket, tmp_path))
    batches = list(remote.batches("train", 8, seed=0))
    assert_whole(batches[0])
    assert numbers(batches) == numbers(local.batches("train", 8, seed=0))


@pytest.mark.parametrize("format", FORMATS)
def test_the_tf_dataset_gives_the_same_batches(tmp_path, format):
    shards, options = (
        Shards(write_shards(tmp_path, [90, 5, 200], format=format)),
        {"seed": 3, "worker": 1, "workers": 2},
    )
    dataset = shards.tf_dataset("train", 4, epoch=5, epochs=2, **options)
    batches = [features | {"sold": labels} for features, labels in dataset.as_numpy_iterator()]
    assert len(dataset) == len(batches)
    assert numbers(batches) == [
        rows for n in (5, 6) for rows in numbers(shards.batches("train", 4, epoch=n, **options))
    ]
    assert_whole(batches[-1])


@pytest.mark.parametrize(("rows", "batch_size"), [(2, 32), (131, 2), (7, 3)])
def test_the_tf_dataset_gives_a_worker_its_empty_parts(tmp_path, rows, batch_size):
    shards = Shards(write_shards(tmp_path, [rows]))
    for worker in (0, 1):
        options = {"seed": 0, "worker": worker, "workers": 3}
        dataset = shards.tf_dataset("train", batch_size, **options)
        batches = [features | {"sold": labels} for features, labels in dataset.as_numpy_iterator()]
        assert numbers(batches) == numbers(shards.batches("train", batch_size, **options))
        assert_whole(batches[-1])


def test_tensorflow_takes_a_block_without_copying_it(tmp_path):
    from shardline.shards import tf_data

    shards = Shards(write_shards(tmp_path, [64]))
    (block,) = shards.blocks("train", 32)
    batches = list(tf_data.dataset(shards.schema, lambda: iter([block]), block.steps))
    block.rows["row"][:] = -1
    assert {number for features, _ in batches for number in features["row"].numpy()} == {-1}


def test_batches_that_are_kept_do_not_change(tmp_path):
    shards = Shards(write_shards(tmp_path, [200] * 5, format="netcdf"))
    kept = [features for features, _ in shards.tf_dataset("train", 2, seed=0)]
    assert numbers({"row": batch["row"].numpy()} for batch in kept) == numbers(shards.batches("train", 2, seed=0))


def test_keras_fits_on_the_tf_dataset(tmp_path):
    import keras

    shards = Shards(write_shards(tmp_path, [300, 200]))
    price = keras.Input((), name="price")
    model = keras.Model(price, keras.layers.Dense(2)(keras.ops.expand_dims(price, 1)))
    model.compile(keras.optimizers.Adam(0.2), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    dataset = shards.tf_dataset("train", 16, seed=0, epochs=2).map(lambda x, y: (x["unit price"], y))
    history = model.fit(dataset, epochs=2, steps_per_epoch=shards.steps("train", 16), shuffle=False, verbose=0).history
    assert history["loss"][1] < 0.35


@pytest.mark.parametrize(("format", "processes"), [("tfrecord", 0), pytest.param("parquet", 2, marks=pytest.mark.slow)])
def test_the_torch_dataset_gives_the_same_batches(tmp_path, format, processes):
    from torch.utils.data import DataLoader

    shards, options = (
        Shards(write_shards(tmp_path, [90, 5, 200], format=format)),
        {"seed": 3, "worker": 1, "workers": 2},
    )
    dataset = shards.torch_dataset("train", 4, **options)
    # Spawned, because this process may hold TensorFlow's threads.
    pool = {"num_workers": processes, "persistent_workers": True, "multiprocessing_context": "spawn"}
    loader = DataLoader(dataset, batch_size=None, **pool if processes else {})
    for epoch in (0, 1):
        dataset.set_epoch(epoch)
        batches = [features | {"sold": labels} for features, labels in loader]
        assert len(loader) == len(batches)
        assert numbers(batches) == numbers(shards.batches("train", 4, epoch=epoch, **options))
        assert_whole(batches[-1])


def test_importing_the_loaders_loads_no_framework():
    code = "import sys, shardline.shards, shardline.training; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "shardline.shards" in loaded
    assert not {"tensorflow", "torch", "apache_beam", "kubernetes"} & set(loaded)
