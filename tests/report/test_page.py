"""-o html, in a real browser."""

import re

import pytest

from tests.offline.builders import SAMPLES, node, pod, workload

CLUSTER = ("-f", SAMPLES / "cluster.json")
RELEASE = (*CLUSTER, "-f", SAMPLES / "manifests" / "release-search.yaml")
MARKUP = "</script><img src=x onerror=\"document.title='run'\">\"'{{7*7}}"


@pytest.fixture
def page(moorage):
    def page(*arguments):
        status, output, _ = moorage(*arguments, "-o", "html")
        assert status == 0
        return output

    return page


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("simulate", "--drain", "gen-b1"), "has no controller (use --force)"),
        (("simulate", "--lose-each", "zone"), "Without nord-1b"),
        (("explain",), "from genral to general"),
        (("explain", "data/ledger-db-0"), "Best nodes"),
        (("capacity", "--of", "shop/deploy/catalog"), "22 more replicas fit"),
        (("capacity", "--nodes-like", "gen-a1"), "no number of nodes like gen-a1 is enough"),
    ],
)
def test_every_answer_is_one_file(page, arguments, words):
    text = page(*arguments, *CLUSTER)
    assert words in text
    assert text.count("Not modelled") == 1
    assert not re.search(r"\b(src|href)=|url\(|@import", text)


def test_a_simulation_shows_zones_changes_blockers_and_fixes(page, browse):
    seen = browse(
        page("simulate", *RELEASE, "--drain", "gen-a2", "--delete-emptydir-data"),
        """return [texts("h1"), texts("#map h3"), texts(".changed h4"), texts(".unusable h4"), texts("article")[0]]""",
    )
    verdict, zones, changed, unusable, card = seen
    assert verdict == ["does not fit"]
    assert [zone.split()[0] for zone in zones] == ["nord-1a", "nord-1b", "nord-1c"]
    assert "gen-a2 drained" in changed
    assert "cp-a1" not in changed
    assert unusable == ["gen-a2 drained", "gen-b3 cordoned"]
    assert "needs 1500m" in card
    assert "add a node like" in card


def test_the_filter_finds_pods_by_reason_and_nodes_by_zone(page, browse):
    steps = """
        const look = (words) => { type(words); return [texts("article h2").length, texts(".node h4")]; };
        return ["GENRAL", "nord-1b gpu", "no such thing", ""].map(look);
    """
    typo, zone, nothing, everything = browse(page("explain", *CLUSTER), steps)
    assert typo == [1, []]
    assert zone[1] == ["gpu-b1"]
    assert nothing == [0, []]
    assert (everything[0], len(everything[1])) == (10, 12)


def test_five_thousand_nodes_are_squares_until_few_are_left(page, browse, write):
    nodes = [node(f"n{number:04}", zone="abc"[number % 3]) for number in range(5000)]
    cluster, release = write(nodes, [workload("Deployment", "web", replicas=7)])
    steps = """
        const look = () => [visible(".node").length, visible(".card").length];
        const seen = [look(), page.getElementById("map").offsetHeight];
        visible(".node")[4999].focus();
        seen.push(texts(".card h4"));
        type("changed");
        return [...seen, look()];
    """
    at_first, height, focused, filtered = browse(page("simulate", "-f", cluster, "-f", release), steps)
    assert (at_first, focused, filtered) == ([5000, 0], ["n4997"], [7, 7])
    assert height < 1500


def test_object_text_stays_text(page, browse, write):
    taint = {"key": "k", "value": MARKUP, "effect": "NoSchedule"}
    cluster, release = write([node(MARKUP, zone=MARKUP, taints=[taint])], [pod(MARKUP + "\u202e")])
    steps = """return [page.title, page.images.length, page.scripts.length, texts(".node h4"), texts("article h2")]"""
    title, images, scripts, nodes, pods = browse(page("simulate", "-f", cluster, "-f", release), steps)
    assert (title, images, scripts, nodes) == ("moorage simulate: does not fit", 0, 1, [MARKUP])
    assert pods == [f"default/{MARKUP}\\u202e: does not fit"]


def test_a_phone_needs_no_sideways_scrolling(page, browse):
    steps = "return page.documentElement.scrollWidth - page.documentElement.clientWidth"
    assert browse(page("simulate", *RELEASE), steps, width=380) == 0
