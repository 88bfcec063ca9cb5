"""export: write each model format, and keep none unless all match the trainer."""

import tempfile
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from shardline import progress
from shardline.compute import process
from shardline.compute.dataset import Dataset
from shardline.compute.isolation import call_if
from shardline.errors import InputError
from shardline.export import parity
from shardline.export.description import DESCRIPTION, SAMPLE_REQUEST, Description, sample_request
from shardline.export.formats import FORMATS
from shardline.export.model import raw_tensors
from shardline.features import design
from shardline.features.plan import Plan
from shardline.spec.pipeline import Pipeline
from shardline.spec.source import SourceSettings
from shardline.steps.job import Job, Outcome
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt


class Export(Job):
    libraries = ("keras", "numpy", "onnx", "onnxruntime", "onnxscript", "pyarrow", "tensorflow", "tf2onnx", "torch")

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        if inputs["train"].manifest.inputs["transform"].digest != inputs["transform"].digest:
            raise InputError(f"{inputs['train'].uri} was not trained on {inputs['transform'].uri}")

    def run(self, attempt: Attempt) -> Outcome:
        ingest, transform, train = (self.inputs[name] for name in ("ingest", "transform", "train"))
        plan, formats = Plan.of(transform), list(dict.fromkeys(self.pipeline.export))
        if "onnx" in formats:
            design.check_onnx(plan)
        table = next(Dataset.of(ingest).tables("test" if ingest.manifest.rows["test"] else "train", plan.columns))
        spaced = np.unique(np.linspace(0, len(table) - 1, parity.REAL_ROWS).astype(int))
        tensors = parity.rows(plan, raw_tensors(table.take(spaced), plan.inputs))
        features = call_if(plan.module is not None, parity.features, transform, tensors)

        with tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
            folder, differences = Path(scratch), {}
            progress.update("starting")
            expected = process.call("shardline.export.network:export", transform, train, formats, folder, features)
            for name in formats:
                progress.update(f"checking {name}")
                differences[name] = parity.check(name, folder, tensors, expected, plan.label)
            written = attempt.upload(folder)

        proof = {"rows": len(expected), "tolerance": parity.TOLERANCE, "largest_difference": differences}
        # A real row, and the one in which every value is missing.
        request = sample_request({name: values[[0, len(spaced)]] for name, values in tensors.items()})
        written.append(attempt.write(SAMPLE_REQUEST, files.to_json(request)))
        written.append(attempt.write(DESCRIPTION, files.to_json(self._describe(plan, formats, proof).document())))
        summary = f"{' and '.join(formats)} within {max(differences.values()):.0e} of the trainer"
        return Outcome(written, summary, details={"parity": proof})

    def _describe(self, plan: Plan, formats: Sequence[str], proof: dict[str, Any]) -> Description:
        manifests = {name: artifact.manifest for name, artifact in self.inputs.items()}
        found = manifests["ingest"].details
        source = SourceSettings(**manifests["ingest"].settings["source"]).model_dump(mode="json", exclude_defaults=True)
        source |= {"uri": found["source"], "types": found["types"]}
        if literal := [*source.get("literal", ()), *found["detected"].get("literal", ())]:
            source["literal"] = sorted(set(literal))
        settings = {name: value for manifest in manifests.values() for name, value in manifest.settings.items()}
        lineage: dict[str, Any] = {"source": {"uri": found["source"], "fingerprint": found["fingerprint"]}}
        for name, artifact in self.inputs.items():
            lineage[name] = {"uri": artifact.uri, "digest": artifact.digest, "rows": artifact.manifest.rows}
        return Description(
            name=self.pipeline.name,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            task=plan.label.task,
            classes=plan.label.classes,
            inputs=plan.inputs,
            label=plan.label,
            formats={name: FORMATS[name].path for name in formats},
            parity=proof,
            source=source,
            params=found["params"],
            settings={name: value for name, value in settings.items() if name != "source"},
            libraries=self.versions(),
            lineage=lineage,
        )
