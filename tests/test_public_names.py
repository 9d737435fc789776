import pytest

import pytest_rocprof
from pytest_rocprof import extend


@pytest.mark.parametrize("module", [pytest_rocprof, extend])
def test_every_public_name_exists(module):
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
