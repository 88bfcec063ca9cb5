"""The contract that every export format must keep."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from shardline import api
from shardline.export import parity
from shardline.export.base import EXPORT_FORMATS, ExportFormat
from shardline.export.description import DESCRIPTION, SAMPLE_REQUEST
from shardline.export.model import SAVED_MODEL_PARTS, Model
from shardline.models.offers import Predictor
from shardline.scoring.background import BACKGROUND
from shardline.scoring.categories import CATEGORIES
from shardline.store.artifact import MANIFEST, Artifact
from shardline.testing import parcels
from shardline.testing.imports import data_libraries_loaded_by

__all__ = ["ExportFormatContract"]

_FILES_OF_THE_STEP = (DESCRIPTION, SAMPLE_REQUEST, CATEGORIES, BACKGROUND, MANIFEST)


class ExportFormatContract(parcels.OnParcels):
    """Subclass it under a name that pytest collects, and set `format` and `train`. Its package must be installed.

    class TestCoefficients(ExportFormatContract):
        format = Coefficients
        train = {"model": "ridge"}

    It trains on a thousand rows for each of `tasks`.
    """

    format: ClassVar[type[ExportFormat]]
    train: ClassVar[Mapping[str, Any]]
    """The pipeline file's `train` section, for a model that gives the format."""
    excluded: ClassVar[Sequence[str]] = ()
    """The columns that the format cannot take: of `carrier` (a text), `marks` (a list) and `size` (a tensor)."""

    def exported(self, call: Callable[..., Any], folder: Path, task: str) -> Path:
        """The folder of the export step's artifact. Tests of your own can pass on these three fixtures."""
        pipeline = parcels.pipeline(folder, task, train=dict(self.train), export=[self.format.name])
        pipeline["features"]["exclude"] += self.excluded
        return Path(call(export, pipeline))

    def test_it_is_installed_under_its_name(self) -> None:
        name = self.format.name
        assert EXPORT_FORMATS.get(name) is self.format, f"no entry point `{name}` of shardline.export_formats names it"

    def test_it_loads_without_a_data_library(self) -> None:
        """A scheduler has none, and must be able to load a pipeline file that names the format."""
        loaded = data_libraries_loaded_by(self.format.__module__)
        assert not loaded, f"its module imports {', '.join(loaded)}; import that in the methods that need it"

    def test_it_needs_an_interface_of_trained_models(self) -> None:
        needs = self.format.needs
        assert isinstance(needs, type), "`needs` must be one class"
        assert issubclass(needs, Predictor), "`needs` must be a subclass of Predictor"

    def test_its_path_is_a_name_that_nothing_else_has(self) -> None:
        path = self.format.path
        assert Path(path).parts == (path,), "`path` must be the name of one file or folder"
        of_other_formats = [other.path for other in EXPORT_FORMATS.values() if other is not self.format]
        assert path not in [*of_other_formats, *_FILES_OF_THE_STEP, *SAVED_MODEL_PARTS], f"{path} is taken"

    def test_loaded_again_it_matches_the_trainer(self, call: Callable[..., Any], folder: Path, task: str) -> None:
        """The export step itself makes the comparison, and fails if they differ."""
        description = Model.open(str(self.exported(call, folder, task))).description
        assert description.parity["largest_difference"][self.format.name] <= parity.TOLERANCE

    def test_it_writes_at_its_path_and_nowhere_else(self, call: Callable[..., Any], folder: Path, task: str) -> None:
        uri = str(self.exported(call, folder, task))
        written = {file.path.partition("/")[0] for file in Artifact.open(uri).manifest.files}
        assert written.difference(_FILES_OF_THE_STEP) == set(Model.open(uri).description.formats.values())


def export(pipeline: dict[str, Any]) -> str:
    return api.run(pipeline, until="export").steps["export"].uri
