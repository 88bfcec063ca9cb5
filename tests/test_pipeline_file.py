import json
import subprocess
import sys

import pytest

import shardline
from shardline.cli import options
from shardline.spec import loading

MINIMAL = "name: m\nsource: {uri: data.csv}\nlabel: y\n"


def problem(text, **options):
    with pytest.raises(shardline.InputError) as caught:
        loading.loads(text, name="p.yaml", **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("trian: {}", "p.yaml:4:1: trian: unknown key 'trian'; did you mean 'train'?"),
        ("train:\n  epoch: 3", "p.yaml:5:3: train.epoch: unknown key 'epoch'; did you mean 'epochs'?"),
        ("train: {epochs: many}", "p.yaml:4:9: train.epochs: must be a valid integer, not 'many'"),
        ("train: {epochs: 0}", "train.epochs: must be greater than or equal to 1"),
        ("features:\n  columns:\n    x: [log1p, zcore]", "6:16: features.columns.x[1]: unknown op 'zcore'; did you"),
        ("features: {columns: {x: [{vocabulary: {mincount: 2}}]}}", "x[0].mincount: unknown key 'mincount'; did"),
        ("features: {columns: {x: [{clip: [3, 1]}]}}", "`min` is above `max`"),
        ("features: {columns: {x: [impute]}}", "x[0].fill: is required"),
        ("features: {columns: {x: [{ratio: [a, b]}]}}", "ratio can only start a feature under `add`"),
        ("features: {columns: {y: [zscore]}}", "is the label"),
        ("split: {train: 0.9, validation: 0.1, test: 0.1}", "the shares add up to 1.1"),
        ("split: {key: id, column: part}", "split.column: cannot be combined with `key`"),
        ("split: {time: day, validation: 0.2, test: 2026-01-01}", "is a share, beside a time"),
        ("shards: {format: parket}", "did you mean 'parquet'?"),
        ("shards: {size: big}", "'big' is not a size"),
        ("export: []", "export: needs at least 1"),
        ("version: 2", "version: must be 1"),
        ("name: again", "not valid YAML"),
        ("split: [", "not valid YAML"),
        ("features: {module: nowhere.py}", "features.module: cannot read"),
    ],
)
def test_a_mistake_is_named_with_its_place(extra, expected):
    assert expected in problem(MINIMAL + extra)


def test_all_mistakes_are_reported_at_once():
    assert len(problem("name: m\nsource: {url: x}\ntrain: {seed: a}\n").splitlines()) == 3


def test_a_wrong_override_is_blamed_on_the_flag():
    assert problem(MINIMAL, overrides={"train.epocs": 1}).startswith("--set: train.epocs: unknown key")


def test_yaml_keeps_what_people_mean():
    text = """
name: m
params: {start: 2026-01-01}
source: {uri: data.csv, null_values: [NO, -999], types: {on: string, 2020: int}}
label: {column: y, positive: yes}
train: {learning_rate: 1e-3}
"""
    pipeline = loading.loads(text)
    assert pipeline.source.null_values == ("NO", "-999")
    assert pipeline.source.types == {"on": "string", "2020": "int"}
    assert pipeline.label.positive == "yes"
    assert pipeline.train.learning_rate == 0.001
    assert pipeline.params == {"start": "2026-01-01"}


def test_overrides_reach_into_short_forms_and_dotted_names():
    pipeline = loading.loads(MINIMAL, {"label.task": "binary", 'source.types."a.b"': "int"})
    assert (pipeline.label.column, pipeline.label.task) == ("y", "binary")
    assert pipeline.source.types == {"a.b": "int"}


@pytest.mark.parametrize("section", ["source", "publish", "predict"])
def test_a_short_form_in_an_override_is_a_path_like_the_long_one(tmp_path, section):
    short, long = (loading.loads(MINIMAL, {key: "a/b"}, folder=tmp_path) for key in (section, f"{section}.uri"))
    assert getattr(short, section).uri == getattr(long, section).uri == str(tmp_path / "a/b")


def test_an_override_reaches_into_the_short_form_of_an_earlier_one():
    assert loading.loads(MINIMAL, {"label": "z", "label.task": "binary"}).label.column == "z"


def test_a_wrong_value_of_a_plugins_key_is_named_with_its_place():
    text = "name: m\nlabel: y\nsource:\n  uri: data.csv\n  skip_lines: many\n"
    assert problem(text) == "p.yaml:5:3: source.skip_lines: must be a valid integer, not 'many'"


@pytest.mark.parametrize(
    "setting",
    [
        "source: 'postgresql://me:{word}@host/db'",
        "source: a.csv\nroot: 'sftp://me:{word}@host/folder'",
        "source: 'postgresql://{word}@host/db'",
    ],
)
def test_a_parameter_cannot_be_a_password(setting):
    message = problem(f"name: m\nlabel: y\nparams: {{word: 'me:s3cr3t'}}\n{setting}")
    assert "a parameter cannot hold a password" in message
    assert "s3cr3t" not in message


def test_parameters_take_the_type_of_their_default():
    text = MINIMAL + "params: {days: 1, note: x}"
    assert loading.loads(text, params={"days": "7.0", "note": "007"}).params == {"days": 7, "note": "007"}
    assert "takes a value like 1" in problem(text, params={"days": "week"})
    assert "did you mean 'days'?" in problem(text, params={"day": "1"})


def test_paths_are_relative_to_the_file_and_the_portable_form_needs_no_other(tmp_path):
    (tmp_path / "mine.py").write_text("def preprocessing_fn(inputs): return inputs\n")
    extra = "features: {module: mine.py, columns: {x: [{impute: 0}, {clip: [0, 1]}, {bucketize: [1, 2]}]}}"
    (tmp_path / "p.yaml").write_text(MINIMAL + extra, encoding="utf-16")
    pipeline = shardline.load(tmp_path / "p.yaml")
    assert pipeline.source.uri == str(tmp_path / "data.csv")
    (tmp_path / "mine.py").unlink()
    assert loading.loads(pipeline.portable()).model_dump() == pipeline.model_dump()


def test_importing_shardline_loads_no_heavy_library():
    code = "import sys, shardline, shardline.cli.commands; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"tensorflow", "apache_beam", "pyarrow", "numpy", "duckdb", "torch", "kfp", "airflow"}


def test_the_schema_command_lists_the_plugins_keys_and_needs_no_data_library():
    code = "import sys; sys.modules.update(numpy=None, pyarrow=None); from shardline.cli.main import main; main()"
    schema = json.loads(subprocess.check_output([sys.executable, "-c", code, "schema"]))
    assert {"uri", "skip_lines", "query"} <= schema["$defs"]["SourceSettings"]["properties"].keys()


def test_memory_and_times_are_spelt_alike_everywhere():
    train = {"checkpoint_every": "10min", "stall_timeout": "10m", "kubernetes": {"memory": "1.5Gi"}}
    pipeline = shardline.load(
        {"name": "a", "source": "b", "label": "c", "train": train, "resources": {"memory": "1.5G"}}
    )
    assert (pipeline.train.checkpoint_every, pipeline.train.stall_timeout) == (600, 600)
    assert (pipeline.train.kubernetes.memory, pipeline.resources.memory) == ("1536Mi", "1500M")
    with pytest.raises(shardline.InputError, match="'512m' is not an amount of memory"):
        shardline.load(pipeline, set={"train.kubernetes.memory": "512m"})


def anchors(first, later, levels=10):
    """Each level names the one before it ten times."""
    lines = [f"a0: &a0 {first}"]
    lines += [f"a{n}: &a{n} " + later.format(", ".join([f"*a{n - 1}"] * 10)) for n in range(1, levels)]
    return "{" + ", ".join(lines) + "}"


PAST_A_LIMIT = {
    "anchors": (anchors("[x]", "[{}]"), "more than 500,000 values"),
    "merge keys": (anchors("{x: 1}", "{{<<: [{}]}}"), "more than 500,000 values"),
    "a long text many times": (anchors("x" * 10_000, "[{}]", 4), "larger than 4 MiB"),
    "lists": ("[" * 5000 + "]" * 5000, "nested more than 64 levels"),
    "JSON": ('{"a": ' * 5000 + "1" + "}" * 5000, "nested more than 64 levels"),
    "a chain of anchors": (
        "[&a0 x, " + ", ".join(f"&a{n + 1} [*a{n}]" for n in range(99)) + "]",
        "more than 64 levels",
    ),
    "a list in itself": ("&a [*a]", "nested more than 64 levels"),
    "a merge of itself": ("&a {<<: *a}", "nested more than 64 levels"),
    "size": ("x" * (2**22 + 1), "larger than 4 MiB"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_settings_past_a_limit_are_refused_in_one_line(tmp_path, case):
    value, expected = PAST_A_LIMIT[case]
    (tmp_path / "p.yaml").write_text(f"{MINIMAL}params: {value}\n")
    with pytest.raises(shardline.InputError, match=rf"^\S*p.yaml.* {expected}.*limit.*$"):
        loading.load(tmp_path / "p.yaml")
    with pytest.raises(shardline.InputError, match=f"^--set params.* {expected}"):
        options.settings([f"params={value}"])


def test_settings_from_a_program_have_the_same_limits():
    deep = shared = ["x"]
    for _ in range(5000):
        deep = [deep]
    for _ in range(10):
        shared = [shared] * 10
    for value in (deep, shared):
        with pytest.raises(shardline.InputError, match="which is the limit"):
            loading.checked({"params": value})
        assert "which is the limit" in problem(MINIMAL, overrides={"params.x": value})
    assert "nested more than 64 levels" in problem(MINIMAL, overrides={".".join("a" * 5000): 1})


def test_anchors_and_merge_keys_work_within_the_limits():
    extra = "features: {columns: {a: &chain [log1p], b: *chain}}\ntrain: {<<: {epochs: 3, seed: 1}, seed: 2}"
    pipeline = loading.loads(MINIMAL + extra)
    assert pipeline.features.columns["a"] == pipeline.features.columns["b"]
    assert (pipeline.train.epochs, pipeline.train.seed) == (3, 2)


def test_a_report_of_mistakes_stays_short():
    assert len(problem(f"{MINIMAL}train: {{epochs: {list(range(1000))}}}")) < 300
    assert len(problem(f"{MINIMAL}export: {list(range(1000))}").splitlines()) == 51
    for odd in ("? [[a], {b: 1}]\n: 1", "x: !!bool maybe", "x: !!int ''"):
        assert "p.yaml" in problem(MINIMAL + odd)
