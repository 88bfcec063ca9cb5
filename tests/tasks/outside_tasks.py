"""Tasks as another package would write them. The tests install this file through entry points."""

from shardline.plugins import tasks


class Count(tasks.Regression):
    """How often something happens. A network's logit is the logarithm of the rate over the label's mean."""

    name = "count"
    losses = (tasks.Loss("poisson"),)
    metrics = {"mae": tasks.metrics.MAE, "bias": tasks.Metric.of_loss(lambda y, rate: abs(rate.mean() - y.mean()))}

    def loss(self, ops, logits, labels):
        log_ratio = ops.column(logits, 0)
        return ops.exp(log_ratio) - ops.cast(labels / self.label.mean, "float32") * log_ratio

    def activate(self, ops, logits):
        return (ops.exp(logits) - 1) * (self.label.mean / self.label.std)

    def loss_of_scores(self, scores, labels):
        import numpy as np

        ratio = np.maximum(self.to_predictions(scores), 1e-9) / self.label.mean
        return ratio - labels / self.label.mean * np.log(ratio)

    @property
    def outputs(self):
        return (*super().outputs, tasks.Output("at_least_one", "float64"))

    def serve(self, ops, scores):
        rate = super().serve(ops, scores)["value"]
        return {"value": rate, "at_least_one": 1 - ops.exp(-rate)}


class UpperDecile(tasks.Regression):
    """The value that nine labels in ten stay below."""

    name = "upper_decile"
    losses = (tasks.Loss("quantile", 0.9),)

    def loss(self, ops, logits, labels):
        error = ops.cast((labels - self.label.mean) / self.label.std, "float32") - ops.column(logits, 0)
        return ops.maximum(0.9 * error, -0.1 * error)

    def loss_of_scores(self, scores, labels):
        import numpy as np

        error = (self.to_scores(labels) - scores)[:, 0]
        return np.maximum(0.9 * error, -0.1 * error)


class Positive(tasks.Regression):
    """A value above 0. Only the frameworks have the operation that makes its scores."""

    name = "positive"

    def loss(self, ops, logits, labels):
        return super().loss(ops, self.activate(ops, logits), labels)

    def activate(self, ops, logits):
        return ops.softplus(logits) - self.label.mean / self.label.std
