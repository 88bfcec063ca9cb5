"""Keys that a plug-in adds to a section behave like the section's own."""

import pickle

import pytest

import shardline
from shardline.spec.base import Section
from shardline.spec.extensible import Extensible
from shardline.spec.pipeline import Pipeline
from shardline.spec.text import DelimitedSettings


def load(**source):
    return shardline.load({"name": "n", "label": "y", "source": {"uri": "/rows.csv", **source}})


def test_a_key_is_checked_by_its_kind_and_reads_as_an_attribute():
    source = load(delimiter="tab").source
    assert source.part(DelimitedSettings).delimiter == source.delimiter == "\t"
    assert source.sheet is None
    assert not hasattr(source, "sheets")


def test_a_default_leaves_no_trace_in_a_dump():
    assert load(keep_empty_rows=False, sheet=None).model_dump() == load().model_dump()
    assert load(keep_empty_rows=True).model_dump()["source"]["keep_empty_rows"] is True


def test_the_keys_survive_a_trip_to_another_process():
    pipeline = load(table="t", password={"env": "SECRET"}, partition={"column": "id"}, columns="a")
    for copy in (pickle.loads(pickle.dumps(pipeline)), Pipeline.model_validate_json(pipeline.portable())):
        assert copy.source.model_dump() == pipeline.source.model_dump()
        assert copy.source.password.env == "SECRET"


@pytest.mark.parametrize("shared", [{}, {"max_bad_rows": "some"}])
def test_mistakes_in_several_kinds_are_reported_together(shared):
    with pytest.raises(shardline.InputError) as error:
        load(skip_lines="many", version=[], delimiter="::", **shared)
    for key in ("skip_lines", "version", "delimiter", *shared):
        assert f"source.{key}: must be" in str(error.value)


def test_a_misspelled_key_gets_the_name_of_a_kind_s():
    with pytest.raises(shardline.InputError, match="unknown key 'delimeter'; did you mean 'delimiter'"):
        load(delimeter=";")


def test_a_value_that_is_one_kind_s_default_still_reaches_another_kind():
    class Shallow(Section):
        depth: int = 3

    class Deep(Section):
        depth: int = 9

    class Trees(Extensible):
        @classmethod
        def all_parts(cls):
            return [Shallow, Deep]

    assert Trees(depth=3).part(Deep).depth == 3
    assert Trees().part(Deep).depth == 9
