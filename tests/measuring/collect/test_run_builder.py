from pytest_rocprof.measuring.collect.entries import Outcome, Sample
from pytest_rocprof.measuring.collect.run_builder import RunBuilder
from pytest_rocprof.measuring.ipc.spec import Spec
from pytest_rocprof.model.device import Device
from tests.store.runs import MI300X, entry


def test_regions_that_differ_between_processes_are_an_error():
    builder = RunBuilder({"test": Spec()})
    for region in ("", "warm-up"):
        builder.add({"test": Outcome({region: Sample(entry(), MI300X)})})
    assert 'only some of its processes measured "warm-up"' in builder.entries()["test"].error


def test_a_test_on_another_kind_of_device_is_an_error():
    builder = RunBuilder(dict.fromkeys("abc", Spec()))
    devices = {"a": Device("iGPU"), "b": MI300X, "c": MI300X}
    builder.add({name: Outcome({"": Sample(entry(), device)}) for name, device in devices.items()})
    assert [name for name, each in builder.entries().items() if "iGPU" in each.error] == ["a"]


def test_parameter_values_that_change_between_processes_identify_nothing():
    builder = RunBuilder()
    for digest in ("1", "2", "1"):
        builder.select({"random": Spec(inputs=digest), "fixed": Spec(inputs="3")})
    assert [spec.inputs for spec in builder.specs.values()] == ["", "3"]
