from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite("local")

from local import Cluster


@pytest.fixture
def cluster() -> Iterator[Cluster]:
    with Cluster() as started:
        yield started
