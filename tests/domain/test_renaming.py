import pytest

from chaosstudio.domain.renaming import find_renames, renamed_catalog, with_references_renamed
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog, Tool


def spec(tools=None, **hosts):
    targets = [{"name": name, "url": f"http://{host}.test"} for name, host in hosts.items()]
    return ScenarioSpec(name="Pay", targets=targets, tools=tools or {})


@pytest.mark.parametrize(
    ("before", "after", "renames"),
    [
        (spec(a="x", b="y"), spec(b="y", c="x"), {"a": "c"}),
        (spec(a="x"), spec(c="y"), {}),
        (spec(a="x"), spec(a="x", c="x"), {}),
        (spec(a="x", b="x"), spec(c="x", d="x"), {"a": "c", "b": "d"}),
        (spec(a="x", b="x"), spec(c="x"), {}),
    ],
)
def test_only_a_new_name_at_a_former_address_is_a_rename(before, after, renames):
    assert find_renames(before, after) == renames


def test_two_targets_can_swap_names():
    tools = {"a/pay": {"effect": "write", "fallbacks": ["b/pay"]}, "b/pay": {"effect": "read"}}
    catalog = Catalog(targets=("a", "b"), tools=[Tool(target="a", name="pay")])
    swap = {"a": "b", "b": "a"}

    renamed = with_references_renamed(spec(tools, b="x", a="y"), swap, catalog).tools

    assert (renamed["b/pay"].effect, renamed["b/pay"].fallbacks) == ("write", ("a/pay",))
    assert renamed["a/pay"].effect == "read"
    assert renamed_catalog(catalog, swap).tools == (Tool(target="b", name="pay"),)


def test_a_tool_whose_own_name_has_a_slash_keeps_it():
    catalog = Catalog(targets=("git",), tools=[Tool(target="git", name="git/push")])
    before = spec({"git/push": {"effect": "write"}, "git/git/push": {}}, repo="x")

    assert [*with_references_renamed(before, {"git": "repo"}, catalog).tools] == [
        "git/push",
        "repo/git/push",
    ]
