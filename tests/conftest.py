import signal

import pytest
from hypothesis import HealthCheck, settings

# A shell's background job ignores Ctrl-C, and the programs that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _own_mesh_cache(tmp_path_factory):
    """Tests leave no meshes in the cache of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HALTERE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
