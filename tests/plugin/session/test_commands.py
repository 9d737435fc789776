"""The commands that a report prints are run, and must do what they say."""

import shlex

SUITE = """
    pytestmark = [pytest.mark.gpu_profile, pytest.mark.gpu]
    def test_a(): kernel("k")
    def test_ab(): kernel("k")
    @pytest.mark.parametrize("text", ["*", "it's [a] {set}", "{other}"])
    def test_text(text): kernel("k")
    def test_regions(gpu_profile):
        for name in ("m=1", "m=10"):
            gpu_profile.measure(kernel, "k", name=name)
"""


def printed(done, name, purpose):
    """The arguments of the pytest command under one test."""
    (test,) = (test for key, test in done.report["tests"].items() if key.partition("::")[2] == name)
    program, *arguments = shlex.split(test["commands"][purpose])
    assert program == "pytest"
    return arguments


def test_the_command_under_a_test_accepts_that_test_alone(project):
    project.ini('addopts = -m "not gpu"', "markers = gpu")
    project.tests(SUITE)
    project.record("-m", "gpu")
    done = project.gate("-m", "gpu", US_k=200).expect(1, "6 failed")
    assert done.out.index("To reproduce: ") < done.out.index("To accept: ")
    for name in ("test_a", "test_text[*]", "test_text[it's [a] {set}]", "test_regions::m=1"):
        before = project.baseline
        project.pytest(*printed(done, name, "accept"), "--rocprof-processes=1", US_k=200).expect(0, "1 rewritten")
        assert [key for key, entry in project.baseline.items() if entry != before[key]] == [name]
    assert len(project.baseline) == 7
