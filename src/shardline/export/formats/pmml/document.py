"""A formula as a PMML document: the features, then a chain of the trees and of one last model, which decides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from shardline.export.formats.pmml import NOT_IN_XML
from shardline.export.formats.pmml.elements import (
    NAMESPACES,
    element,
    fields_used_in,
    mining_schema,
    operational_type,
    segmentation,
)
from shardline.export.formats.pmml.fields import Fields, expression
from shardline.export.formula import Formula, cell_names
from shardline.tasks.base import Output
from shardline.tensors import expr
from shardline.tensors.inputs import Input
from shardline.version import __version__

_DATA_TYPES = {"float32": "float", "float64": "double", "string": "string"}


def write(formula: Formula, classes: Sequence[str], path: Path) -> None:
    document = _document(formula, classes)
    ElementTree.indent(document, space="")  # A line for each element. Indents would double the size of deep trees.
    content = ElementTree.tostring(document, encoding="utf-8", xml_declaration=True)
    path.write_bytes(content.replace(b"\r", b"&#13;"))  # A parser would read the bare character as a line feed.


def _document(formula: Formula, classes: Sequence[str]) -> Element:
    """The first result is the target, and the others are output fields."""
    fields = Fields()
    sums = formula.calls_of("sum_of_trees")
    values = list(expr.evaluate([*sums, *formula.results], fields, lambda name: name))
    data_types = {name: _DATA_TYPES[output.dtype] for output in formula.outputs for name in _names(output, classes)}
    sources = {name: fields.field(value) for name, value in zip(data_types, values[len(sums) :], strict=True)}
    target = next(iter(data_types))

    dictionary = element("DataDictionary", _target_field(target, data_types[target], classes))
    dictionary.extend(_input_field(name, raw) for name, raw in formula.feeds.items())
    last_model = _last_model(target, sources, data_types, classes, fields.after_trees)
    chain = element(
        "MiningModel",
        mining_schema(formula.feeds, target),
        element("LocalTransformations", *fields.before_trees),
        segmentation("modelChain", [*fields.tree_models, last_model]),
        functionName=last_model.attrib["functionName"],
    )
    header = element("Header", element("Application", name="Shardline", version=__version__))
    return element("PMML", header, dictionary, chain, version="4.4", **NAMESPACES)


def _names(output: Output, classes: Sequence[str]) -> list[str]:
    if output.name == "probabilities":
        return [f"probability({name})" for name in classes]
    return cell_names(output.name, output.shape)


def _input_field(name: str, raw: Input) -> Element:
    data_type = _DATA_TYPES[raw.dtype]
    missing = element("Value", value="" if raw.dtype == "string" else "NaN", property="missing")
    column = NOT_IN_XML.sub(" ", raw.column)
    return element(
        "DataField", missing, name=name, displayName=column, optype=operational_type(data_type), dataType=data_type
    )


def _target_field(name: str, data_type: str, classes: Sequence[str]) -> Element:
    values = [element("Value", value=text) for text in classes if data_type == "string"]
    return element("DataField", *values, name=name, optype=operational_type(data_type), dataType=data_type)


def _last_model(
    target: str,
    sources: Mapping[str, str],
    data_types: Mapping[str, str],
    classes: Sequence[str],
    derived: Sequence[Element],
) -> Element:
    """It only passes on what the derived fields have computed. `sources` names the field of each result."""
    if data_types[target] == "string":
        root = element("Node", element("True"))
        for text in classes:
            is_chosen = element("SimplePredicate", field=sources[target], operator="equal", value=text)
            root.append(element("Node", is_chosen, score=text))
        model = element("TreeModel", root, functionName="classification")
    else:
        term = element("NumericPredictor", name=sources[target], coefficient="1")
        model = element("RegressionModel", element("RegressionTable", term, intercept="0"), functionName="regression")

    model.insert(0, element("LocalTransformations", *derived))
    outputs = [_output_field(name, data_types[name], source) for name, source in sources.items() if name != target]
    if outputs:
        model.insert(0, element("Output", *outputs))
    own_fields = {field.attrib["name"] for field in derived}
    used = dict.fromkeys([sources[target], *fields_used_in(model)])
    model.insert(0, mining_schema([name for name in used if name not in own_fields], target))
    return model


def _output_field(name: str, data_type: str, source: str) -> Element:
    optype = operational_type(data_type)
    return element(
        "OutputField", expression(source), name=name, optype=optype, dataType=data_type, feature="transformedValue"
    )
