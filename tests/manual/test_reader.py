"""A page whose example is wrong fails its test."""

import pytest
from support.manual import checks
from support.manual.pages import Block
from support.manual.terminal import Terminal, lines_not_printed

PRINTED = "✓ ingest    24,000 rows, 10 columns (0.6 s)\n✓ evaluate  auc 0.7959 on 2,411 test rows (1.5 s)\n"


@pytest.mark.parametrize(
    ("shown", "is_printed"),
    [
        ("✓ ingest 24,000 rows\n...\n✓ evaluate auc 0.8 on 2,411 test rows", True),
        ("✓ ingest 23,000 rows", False),
        ("✓ ingest 4,000 rows", False),
        ("✓ evaluate auc 0.8 on 2,412 test rows", False),
        ("✓ evaluate rmse 0.7959", False),
        ("✓ evaluate\n✓ ingest", False),
    ],
)
def test_output_is_compared_but_for_its_measurements(shown, is_printed):
    assert (lines_not_printed(shown, PRINTED) == []) == is_printed


def test_a_command_that_fails_in_the_middle_of_a_block_is_noticed(tmp_path):
    with pytest.raises(AssertionError, match="status 1"):
        Terminal(tmp_path).run("false | cat\necho done")


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "shardline submit returns.yaml --cron daily", "No such option"),
        ("sh", "shardline deploy returns.yaml", "deploy"),
        ("sh", "make everything", "everything"),
        ("sh", 'pip install ".[mongodb]"', "mongodb"),
        ("python", "from shardline import fit", "cannot import name 'fit'"),
    ],
)
def test_a_block_that_cannot_run_here_is_still_checked(language, text, complaint):
    with pytest.raises(Exception, match=complaint):
        checks.check(Block("page.md:1", language, text, {"needs": "a cluster"}))
