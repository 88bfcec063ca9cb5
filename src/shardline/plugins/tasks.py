"""What a task needs. Name its class in the entry point group `shardline.tasks`."""

from shardline.spec.demands import Demand
from shardline.tasks import metrics
from shardline.tasks.base import Output, Task, task_of
from shardline.tasks.classification import Classification
from shardline.tasks.curves import Curves
from shardline.tasks.label import Label
from shardline.tasks.losses import Loss
from shardline.tasks.metrics import Metric
from shardline.tasks.multiclass import Multiclass
from shardline.tasks.regression import Regression
from shardline.tasks.survey import LabelSurvey
from shardline.tasks.tensor_ops import ServingOps, TrainingOps
from shardline.tasks.truth import Truth, takes_truth

__all__ = [
    "Classification",
    "Curves",
    "Demand",
    "Label",
    "LabelSurvey",
    "Loss",
    "Metric",
    "Multiclass",
    "Output",
    "Regression",
    "ServingOps",
    "Task",
    "TrainingOps",
    "Truth",
    "metrics",
    "takes_truth",
    "task_of",
]
