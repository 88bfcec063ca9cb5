"""What the registry says of plug-ins that cannot be used."""

import pytest

from shardline import registry
from shardline.registry import Plugin, PluginError, Registry

GADGETS = Registry("shardline.gadgets", "gadget", Plugin)
MODULE = """
from shardline.registry import Plugin

class Lamp(Plugin):
    name = "lamp"

class OtherLamp(Lamp):
    pass

class Stranger:
    name = "stranger"
"""


def forget():
    for cached in (registry._installed, registry._entry_points, registry.outside_packages):
        cached.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    def run(package, **entry_points):
        folder = tmp_path / f"{package}-2.5.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 2.5\n")
        lines = [f"{name} = {target}\n" for name, target in entry_points.items()]
        (folder / "entry_points.txt").write_text("[shardline.gadgets]\n" + "".join(lines))
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    (tmp_path / "gadgets.py").write_text(MODULE)
    yield run
    forget()


def test_a_plug_in_is_found_with_its_package(install):
    install("acme", lamp="gadgets:Lamp")
    assert GADGETS.named("lamp").__name__ == "Lamp"
    assert GADGETS.outside_package("lamp") == "acme"
    assert registry.outside_packages() == {"acme": "2.5"}
    with pytest.raises(ValueError, match="unknown gadget 'lump'; did you mean 'lamp'"):
        GADGETS.named("lump")


@pytest.mark.parametrize(
    ("name", "target", "problem"),
    [
        ("torch", "no_such_module:Torch", "does not load: ModuleNotFoundError"),
        ("stranger", "gadgets:Stranger", "must be a subclass of Plugin"),
        ("light", "gadgets:Lamp", 'must have `name = "light"`'),
    ],
)
def test_a_broken_plug_in_is_named_and_spares_the_others(install, name, target, problem):
    install("acme", lamp="gadgets:Lamp", **{name: target})
    with pytest.raises(PluginError) as error:
        GADGETS[name]
    assert f"the gadget {name!r} of acme ({target}) {problem}" in str(error.value)
    assert GADGETS["lamp"].name == "lamp"


def test_two_packages_may_not_give_one_name_to_different_classes(install):
    install("acme", lamp="gadgets:Lamp")
    install("acme_skinny", lamp="gadgets:Lamp")
    assert GADGETS["lamp"].name == "lamp"
    install("other", lamp="gadgets:OtherLamp")
    with pytest.raises(PluginError, match="both add the gadget 'lamp'"):
        GADGETS["lamp"]
