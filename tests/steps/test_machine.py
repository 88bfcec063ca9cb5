import pytest

from shardline.compute import machine
from shardline.compute.beam import threads

V2 = {"cpu.max": "{} 100000\n", "memory.max": "{}\n"}
V1 = {"cpu/cpu.cfs_quota_us": "{}\n", "memory/memory.limit_in_bytes": "{}\n", "cpu/cpu.cfs_period_us": "100000\n"}


def cgroup(folder, layout, *limits):
    for (name, text), limit in zip(layout.items(), [*limits, None], strict=False):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text.format(limit))
    return folder


@pytest.mark.parametrize("layout", [V2, V1], ids=["v2", "v1"])
def test_a_containers_limits_count(tmp_path, layout):
    limited = cgroup(tmp_path, layout, 50_000, 2**28)
    assert (machine.cores(limited), machine.memory(limited)) == (1, 2**28)


@pytest.mark.parametrize(("layout", "limits"), [(V2, ("max", "max")), (V1, (-1, 2**63 - 4096))], ids=["v2", "v1"])
def test_no_limit_leaves_the_machines_own(tmp_path, layout, limits):
    own = machine.cores(tmp_path), machine.memory(tmp_path)
    assert (machine.cores(cgroup(tmp_path, layout, *limits)), machine.memory(tmp_path)) == own


def test_a_small_pod_on_a_large_node_starts_few_threads():
    assert [threads(64, gigabytes * 10**9) for gigabytes in (0.5, 2, 256)] == [1, 2, 8]
