"""Write the generated pages of the manual into the folder that is named. `make docs` runs this."""

import sys
from pathlib import Path

import commands
import pipeline_file
import python_api

NOTE = "<!-- Written by `make docs`. Change the docstrings, and not this file. -->\n"


def files() -> dict[str, str]:
    return {
        "reference/pipeline-file.md": NOTE + pipeline_file.keys_page(),
        "reference/ops.md": NOTE + pipeline_file.ops_page(),
        "reference/commands.md": NOTE + commands.page(),
        "reference/python.md": NOTE + python_api.page(),
        "pipeline.schema.json": pipeline_file.json_schema(),
    }


if __name__ == "__main__":
    for name, text in files().items():
        target = Path(sys.argv[1], name)
        target.parent.mkdir(exist_ok=True)
        target.write_text(text)
