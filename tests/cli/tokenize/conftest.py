import pytest


@pytest.fixture
def bench(tmp_path):
    from support.tokenizing import Bench

    return Bench(tmp_path)
