import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.objects.quantity import MAX_AMOUNT, amount, check_quantities, format_amount


@pytest.mark.parametrize(
    ("resource", "quantity", "expected"),
    [
        ("cpu", "500m", 500),
        ("cpu", ".5", 500),
        ("cpu", 0.1, 100),
        ("cpu", 2, 2000),
        ("cpu", "1n", 1),
        ("cpu", "1001u", 2),
        ("cpu", 1e-05, 1),
        ("memory", "129e6", 129_000_000),
        ("memory", 129e6, 129_000_000),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "100m", 1),
        ("memory", "+1k", 1000),
        ("memory", "9007199254740993", 9007199254740993),
        ("memory", "8Ei", MAX_AMOUNT),
        ("cpu", "1e999", MAX_AMOUNT),
    ],
)
def test_amounts_are_exact_and_round_up(resource, quantity, expected):
    assert amount(resource, quantity) == expected


@pytest.mark.parametrize("quantity", ["128MB", "1K", "", "Mi", "1 Gi", "1e", ".", "1.2.3", "inf", "-1", "9" * 100])
def test_a_bad_quantity_names_its_field(quantity):
    with pytest.raises(ValueError, match=r"^requests\.memory: "):
        check_quantities("requests", {"memory": quantity})


@settings(derandomize=True, max_examples=200)
@given(st.sampled_from(["cpu", "memory", "example.com/gpu"]), st.integers(0, 2**20), st.sampled_from([1, 1000, 2**20]))
def test_a_formatted_amount_reads_back(resource, count, unit):
    assert amount(resource, format_amount(resource, count * unit)) == count * unit
