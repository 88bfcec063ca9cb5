"""Model families and export formats as another package would write them: right ones, and some that break a promise."""

import json
from dataclasses import replace

from shardline.plugins import Section, np
from shardline.plugins.exports import ExportFormat, LightGbmBooster, OnnxGraph
from shardline.plugins.models import Fit, FormulaFamily, Member, ModelFamily, expr


class PlaneSettings(Section):
    shrink: float = 1
    """A factor on every coefficient."""


class Plane(FormulaFamily):
    """Least squares, for a regression."""

    name = "plane"
    Settings = PlaneSettings

    def fit(self, table):
        with_ones = np.column_stack([table.values, np.ones(len(table))])
        solution = np.linalg.lstsq(with_ones, table.targets())[0]
        return {"slopes": solution[:-1] * self.settings.part(PlaneSettings).shrink, "intercept": solution[-1]}

    def formula(self, values, weights, label):
        return expr.affine(values, weights["slopes"], weights["intercept"])


class Mean(ModelFamily):
    """The mean of two other families. It offers an ONNX graph, and nothing else."""

    name = "mean"
    offers = (OnnxGraph,)
    takes_options = True
    needs_own_process = False

    def train(self, assignment):
        from shardline.shards import Shards
        from shardline.training import ModelSpec

        files = {}
        for member in MeanPredictor.members:
            files |= member.files(member.train(self.settings.for_family(member.name), assignment))
        shards = Shards(assignment.shards)
        label = shards.schema.label
        predictor = MeanPredictor(ModelSpec.of(shards))
        predictor.load(Fit.in_one_pass(assignment.recipe, files, 0, 0))

        losses = []
        for split in ("train", "validation"):
            (rows,) = shards.batches(split, shards.rows[split])
            scores = predictor.predict([rows[field.name] for field in shards.schema.inputs])
            losses.append(float(np.mean((scores[:, 0] - (rows[label.column] - label.mean) / label.std) ** 2)))
        return Fit.in_one_pass(assignment.recipe, files, *losses)

    def build(self, recipe, spec):
        return MeanPredictor(spec)


class MeanPredictor(OnnxGraph):
    members = (Member("gbdt"), Member("plane"))

    def __init__(self, spec):
        self.spec = spec

    def load(self, stored):
        self.model = [member.load(stored, self.spec) for member in self.members]

    def inputs(self, features):
        return features

    def predict(self, features):
        return np.mean([member.predict(features) for member in self.model], axis=0)

    def to_onnx(self, opset):
        from onnx import ValueInfoProto, helper

        from shardline.tensors.backends.onnx import Builder

        builder = Builder()
        features = [f"feature_{index}" for index in range(len(self.spec.features))]
        scores = []
        for member, predictor in zip(self.members, self.model, strict=True):
            (output,) = builder.splice(predictor.to_onnx(opset), member.name, features)
            scores.append(builder.cast(output, "float64"))
        mean = ValueInfoProto(name=builder.divide(builder.add(*scores), builder.constant(2)))
        inputs = [ValueInfoProto(name=name) for name in features]
        return helper.make_graph(builder.nodes, "mean", inputs, [mean], builder.initializers)


class NotInstalled(Plane):
    pass


class TakesASharedKey(Plane):
    name = "takes_a_shared_key"

    class Settings(Section):
        seed: int = 1
        """Every family has it already."""


class OffersTooMuch(Plane):
    name = "offers_too_much"
    offers = (OnnxGraph, LightGbmBooster)


class OffersNothing(Plane):
    name = "offers_nothing"
    offers = ()


class LearnsNothing(Plane):
    name = "learns_nothing"

    def fit(self, table):
        return {name: values * 0 for name, values in super().fit(table).items()}


class Boasts(Plane):
    name = "boasts"

    def train(self, assignment):
        fit = super().train(assignment)
        return replace(fit, loss=fit.loss / 2)


class HasAnotherGraph(Plane):
    name = "has_another_graph"
    offers = (OnnxGraph,)

    def formula(self, values, weights, label):
        in_numpy = expr.feed_names([values]) == ["matrix"]
        return super().formula(values, weights, label) + (0 if in_numpy else 0.01)


class TreesAsJson(ExportFormat):
    name = "trees_as_json"
    path = "trees.json"
    needs = LightGbmBooster

    def write(self, predictor, plan, path):
        path.write_text(json.dumps({"text": predictor.model.model_to_string()}))

    def score(self, path, blank, features):
        import lightgbm

        blank.model = lightgbm.Booster(model_str=json.loads(path.read_text())["text"])
        return blank.predict(features)


class UninstalledFormat(TreesAsJson):
    pass


class NeedsAName(TreesAsJson):
    needs = "LightGbmBooster"


class TakesAPath(TreesAsJson):
    path = "model.json"


class LosesATree(TreesAsJson):
    name = "loses_a_tree"
    path = "fewer.json"

    def write(self, predictor, plan, path):
        path.write_text(json.dumps({"text": predictor.model.model_to_string(start_iteration=1)}))


class GivesAVector(TreesAsJson):
    name = "gives_a_vector"
    path = "vector.json"

    def score(self, path, blank, features):
        return super().score(path, blank, features)[:, 0]


class Litters(TreesAsJson):
    name = "litters"
    path = "litters.json"

    def write(self, predictor, plan, path):
        super().write(predictor, plan, path)
        path.with_name("notes.txt").write_text("")


FAMILIES = (Plane, Mean, OffersTooMuch, OffersNothing, LearnsNothing, Boasts, HasAnotherGraph)
FORMATS = (TreesAsJson, LosesATree, GivesAVector, Litters)
