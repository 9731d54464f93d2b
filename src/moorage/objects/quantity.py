"""Resource quantities such as `500m`, `1.5Gi` and `129e6`, parsed exactly."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from moorage.objects.meta import Int64

Quantity = str | Int64 | float
ResourceList = dict[str, Quantity]

CPU, MEMORY, EPHEMERAL_STORAGE, PODS = "cpu", "memory", "ephemeral-storage", "pods"

OF_DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"
"""With a DeviceClass's name, a resource that stands for its devices."""

MAX_AMOUNT = 2**60
"""Amounts saturate here (1 EiB), which leaves int64 room to add a few of them."""

_NANO = 10**9
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_PATTERN = re.compile(
    r"([+-]?)(?=\.?[0-9])([0-9]{0,64})(?:\.([0-9]{0,64}))?(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]?))"
)
_REMEMBERED = 1 << 14
_sound: set[Quantity] = set()
"""Those that have passed `check_quantities`."""


@lru_cache(maxsize=_REMEMBERED)
def nanos(quantity: Quantity) -> int:
    """The quantity in billionths, which is all the precision that Kubernetes keeps."""
    match = _PATTERN.fullmatch(str(quantity).strip())
    if match is None:
        raise ValueError(f"{quantity!r:.80} is not a quantity (write it like 500m, 2, 128Mi or 1G)")
    sign, whole, fraction, exponent, suffix = match.groups("")
    digits = int(whole + fraction) << _BINARY.get(suffix, 0)
    power = 9 - len(fraction) + (int(exponent) if exponent else _DECIMAL.get(suffix, 0))
    size: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    return -size if sign == "-" else size


def round_up(resource: str, billionths: int) -> int:
    """To the scheduler's unit: millicores for cpu, whole units for the rest."""
    return min(-(-billionths // (_NANO // 1000 if resource == CPU else _NANO)), MAX_AMOUNT)


@lru_cache(maxsize=_REMEMBERED)
def amount(resource: str, quantity: Quantity) -> int:
    return round_up(resource, nanos(quantity))


def check_quantities(field: str, quantities: Mapping[str, Quantity]) -> None:
    """Raises ValueError, naming the entry, so that a bad value is refused when it is decoded."""
    if _sound.issuperset(quantities.values()):
        return
    for name, quantity in quantities.items():
        try:
            negative = nanos(quantity) < 0
        except ValueError as error:
            raise ValueError(f"{field}.{name}: {error}".lstrip(".")) from None
        if negative:
            raise ValueError(f"{field}.{name}: {quantity!r} must not be negative".lstrip("."))
    if len(_sound) > _REMEMBERED:
        _sound.clear()
    _sound.update(quantities.values())


@lru_cache(maxsize=4096)
def format_amount(resource: str, value: int) -> str:
    """The shortest exact quantity for an amount in the scheduler's unit."""
    if resource == CPU:
        return f"{value}m" if value % 1000 else str(value // 1000)
    spellings = [str(value)]
    if value and is_bytes(resource):
        units = {s: 1 << bits for s, bits in _BINARY.items()} | {s: 10**p for s, p in _DECIMAL.items() if p > 0}
        spellings += [f"{value // unit}{suffix}" for suffix, unit in units.items() if value % unit == 0]
    return min(spellings, key=len)


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, EPHEMERAL_STORAGE, "storage") or resource.startswith("hugepages-")


def may_be_devices(resource: str) -> bool:
    """Whether a DeviceClass could supply the resource."""
    return is_extended(resource) or resource.startswith(OF_DEVICE_CLASS)


def is_extended(resource: str) -> bool:
    """Whether a device plugin or an operator, not Kubernetes, defines the resource."""
    return "/" in resource and "kubernetes.io/" not in resource


@lru_cache(maxsize=1024)  # `explain` asks for every node, and many are alike
def in_one_unit(resource: str, *values: int) -> Sequence[str]:
    """Amounts that are to be compared. Bytes are rounded, but only so far that those that differ read differently."""
    exact = [format_amount(resource, value) for value in values]
    units = {text.lstrip("0123456789") for text in exact if text != "0"}
    if not is_bytes(resource) or (len(units) <= 1 and max(map(len, exact)) <= 6):
        return exact
    for suffix, bits in reversed(_BINARY.items()):
        rounded = [f"{value / (1 << bits):.2f}".rstrip("0").removesuffix(".") for value in values]
        if min(filter(None, values)) >> bits and len(set(rounded)) == len(set(values)):
            return [text + suffix if value else "0" for text, value in zip(rounded, values, strict=True)]
    return list(map(str, values))
