"""What the command line does, as functions. Each imports the data libraries only when it is called."""

from shardline.api.arguments import Location, as_uri
from shardline.api.delivering import convert, predict
from shardline.api.monitoring import monitor
from shardline.api.pipelines import load, load_trained, run, step
from shardline.api.starting import init

__all__ = ["Location", "as_uri", "convert", "init", "load", "load_trained", "monitor", "predict", "run", "step"]
