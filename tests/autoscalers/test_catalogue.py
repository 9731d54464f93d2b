"""A catalogue as people and spreadsheets save it."""

import pytest

from moorage import InputError, api
from moorage.files.catalogue import read_catalogue
from tests.autoscalers.builders import member, pool
from tests.offline.builders import pod

HEADER = "name,price,zones,allocatable:cpu,allocatable:memory,label:fast\n"
CLEAN = HEADER + "m.2,0.19,a b,1.5,8Gi,true\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "types.csv").write_bytes(text.encode(encoding))
        return read_catalogue(tmp_path / "types.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.19", "0,19").replace("1.5", "1,5"),
        CLEAN.replace("0.19", '"0,19"').replace("a b", '"a, b"'),
        CLEAN.replace(",", " , ").replace("0.19", "$0.19"),
        CLEAN.replace("true", "TRUE").replace("0.19", "1.9E-01"),
        HEADER.upper() + CLEAN.partition("\n")[2],
        "# price list, from the cloud\n\n" + CLEAN.replace("\n", ",,\n") + ",,,,\n",
        "Prices, October\n\n" + CLEAN,
        CLEAN.replace("name,", "Name,notes,").replace("m.2,", "m.2,old,"),
    ],
)
def test_it_reads_as_the_clean_one(read, text):
    assert read(text) == read(CLEAN) == read(CLEAN, "utf-16")
    first = read(text)[0]
    assert (first.name, first.price, first.zones) == ("m.2", 0.19, ["a", "b"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "has no instance types"),
        (CLEAN.replace("price", "prize"), "line 1: the header has no column 'price'"),
        (CLEAN.replace("label:", "labels:"), "line 1: unknown column 'labels:fast'"),
        (CLEAN.replace("zones", "zone"), "line 1: unknown column 'zone'"),
        (CLEAN + "\nm.4,free,a,4,8Gi\n", "line 4: price: 'free'"),
        (CLEAN + "m.4,nan,a,4,8Gi\n", "line 3: price: 'nan'"),
        (CLEAN + "m.4,1,a,4,8GB\n", "line 3: allocatable.memory: '8GB'"),
        (CLEAN + "m.4,1,a,4,16\n", "line 3: allocatable:memory: '16' would be bytes"),
        (CLEAN + "m.4,1,a,3920,16Gi\n", "line 3: allocatable:cpu: '3920' would be whole CPUs"),
        (CLEAN + 'm.4,1,a,4,"14,162Mi"\n', "line 3: allocatable:memory: write '14,162Mi' without a thousands"),
        (CLEAN + "m.4,1,a,4,8Gi,so so\n", "line 3: fast: 'so so' cannot be"),
        (CLEAN.replace("label:fast", "label:very fast"), "line 1: 'label:very fast' does not name"),
        (CLEAN + "m.4,1,a\n", "line 3: allocatable:cpu is empty"),
        (CLEAN + "m.4,0,19,a,4,8Gi,true\n", "line 3: has 7 cells"),
        pytest.param(
            HEADER.strip() + "".join(f",c{n}" for n in range(1000)), "line 1: more than the limit of 1,000", id="wide"
        ),
        (CLEAN + "m.2,1,b,4,8Gi\n", "line 3: m.2 is on line 2 already"),
    ],
)
def test_a_fault_names_its_line(read, text, message):
    with pytest.raises(InputError, match=f"types.csv: {message}"):
        read(text)


def test_labels_are_as_pods_select_them(read):
    (found,) = read(
        "name,price,allocatable:cpu,allocatable:memory,label:cpus,label:kubernetes.io/os\nm,1,2,8Gi,2.0,Linux"
    )
    assert found.labels == {"cpus": "2", "kubernetes.io/os": "linux"}


def test_a_pool_may_not_multiply_it_past_all_bounds(write, tmp_path):
    zones = " ".join(f"z{n}" for n in range(50))
    (path := tmp_path / "types.csv").write_text(HEADER + "".join(f"t{n},1,{zones},8,8Gi\n" for n in range(1001)))
    with pytest.raises(InputError, match="NodePool general allows more than the limit of 50,000"):
        api.simulate(write([pool(), member("a"), pod("p", cpu="6")]), catalogue=path)
