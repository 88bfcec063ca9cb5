"""train: launch the workers, and keep the best network."""

import tempfile
from pathlib import Path

from shardline import progress
from shardline.shards.loading import Shards
from shardline.steps.job import Job, Outcome, counted
from shardline.store import files
from shardline.store.cache import Attempt
from shardline.training.launcher import launch


class Train(Job):
    libraries = ("keras", "numpy", "tensorflow")

    def run(self, attempt: Attempt) -> Outcome:
        shards = Shards(self.inputs["transform"])
        progress.update("starting")
        with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
            history = launch(shards, self.pipeline.train, Path(folder))
            written = [*attempt.upload(Path(folder)), attempt.write("history.json", files.to_json(history))]
        validated, epochs = shards.rows["validation"] > 0, len(history["epochs"])
        loss = f"{'validation' if validated else 'train'} loss {history['best_loss']:.4f}"
        return Outcome(
            written,
            f"{loss} at epoch {history['best_epoch']} of {epochs}, {counted(history['parameters'], 'weight')}",
            rows={split: shards.rows[split] for split in ("train", "validation")},
            details={name: history[name] for name in ("best_epoch", "best_loss", "batch_size", "parameters")},
            notices=[] if validated else ["the validation split is empty, so nothing guards against overfitting"],
        )
