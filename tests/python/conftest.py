import pytest
from cluster.paths import CHECKOUT


@pytest.fixture(autouse=True)
def package_for_children(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "build/python"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
