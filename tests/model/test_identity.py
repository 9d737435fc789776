from dataclasses import replace

import pytest

import pytest_rocprof as rp
from pytest_rocprof.errors import MismatchError
from pytest_rocprof.model.device import Device
from pytest_rocprof.model.identity import same_kind
from tests.store.runs import run


def mi300(product, pci_id="", compute_units=304):
    return run(Device(product, "gfx942", compute_units, pci_id=pci_id))


NOW = mi300("AMD Instinct MI300X", "1002:74a1")


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (NOW, mi300("AMD Radeon Graphics", "1002:74a1"), True),
        (NOW, mi300("AMD Instinct MI300X", "1002:74a5"), False),
        (NOW, mi300("AMD Instinct MI300X", "1002:74a1", 38), False),
        (NOW, mi300("AMD Instinct MI300X"), True),
        (NOW, mi300("AMD Instinct MI300X OAM"), True),
        (NOW, mi300("AMD Radeon Graphics"), True),
        (NOW, mi300("gfx942"), True),
        (NOW, mi300("AMD Instinct MI325X"), False),
        (NOW, mi300("AMD Radeon Graphics", compute_units=228), False),
        (NOW, replace(mi300("Anything"), backend="trace"), True),
        (NOW, replace(mi300("", "1002:74a5"), backend="trace"), False),
        (run(Device("A100 40GB", "sm_80", 108)), run(Device("A100 80GB", "sm_80", 108, pci_id="10de:20b2")), False),
        (run(Device("Xeon", "x86_64", 8)), run(Device("EPYC", "x86_64", 8)), False),
    ],
)
def test_which_devices_are_of_one_kind(first, second, same):
    assert same_kind(first, second) == same_kind(second, first) == same


def test_a_match_that_was_only_assumed_is_mentioned():
    assert not rp.compare(mi300("AMD Radeon Graphics", "1002:74a1"), NOW).caveats
    assert "taken for the same product" in rp.compare(mi300("AMD Radeon Graphics"), NOW).caveats[0]


def test_the_override_covers_the_device_but_not_the_backend():
    other = mi300("AMD Instinct MI325X", "1002:74a5")
    with pytest.raises(MismatchError, match="--rocprof-allow-other-device"):
        rp.compare(other, NOW)
    (caveat,) = rp.compare(other, NOW, allow_other_device=True).caveats
    assert all(text in caveat for text in ("overridden", "MI325X", "MI300X"))
    assert not rp.compare(NOW, NOW, allow_other_device=True).caveats
    with pytest.raises(MismatchError, match="host backend"):
        rp.compare(replace(other, backend="host"), NOW, allow_other_device=True)
