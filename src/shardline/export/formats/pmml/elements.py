"""The small pieces of PMML's XML."""

import math
from collections.abc import Iterable
from xml.etree.ElementTree import Element

NAMESPACES = {
    "xmlns": "http://www.dmg.org/PMML-4_4",
    # A table's cells may have any names. JPMML holds those of this namespace in far less memory.
    "xmlns:data": "http://jpmml.org/jpmml-model/InlineTable",
}


def element(tag: str, /, *children: Element, text: str | None = None, **attributes: str) -> Element:
    made = Element(tag, attributes)
    made.extend(children)
    made.text = text
    return made


def number(value: float) -> str:
    """With all its digits, as XML Schema spells a double."""
    if math.isinf(value):
        return "INF" if value > 0 else "-INF"
    return repr(float(value)).removesuffix(".0")


def constant(value: float) -> Element:
    if math.isnan(value):
        return element("Constant", dataType="double", missing="true")
    return element("Constant", dataType="double", text=number(value))


def operational_type(data_type: str) -> str:
    return "categorical" if data_type == "string" else "continuous"


def mining_schema(fields: Iterable[str], target: str | None = None) -> Element:
    """What a model reads from outside itself, and what it predicts."""
    schema = element("MiningSchema")
    if target:
        schema.append(element("MiningField", name=target, usageType="target"))
    schema.extend(element("MiningField", name=name) for name in fields)
    return schema


def segmentation(method: str, models: Iterable[Element]) -> Element:
    segments = [element("Segment", element("True"), model, id=str(place)) for place, model in enumerate(models, 1)]
    return element("Segmentation", *segments, multipleModelMethod=method)


def fields_used_in(parent: Element) -> list[str]:
    """Those that its expressions and predicates read, each once."""
    return list(dict.fromkeys(child.attrib["field"] for child in parent.iterfind(".//*[@field]")))
