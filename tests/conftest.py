import os

import pytest
from cluster import obstacle

pytest.register_assert_rewrite("support.training")


@pytest.fixture
def workspace(tmp_path):
    from support.training import Workspace

    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def can_host():
    if reason := obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no local cluster: {reason}")
