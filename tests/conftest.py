import signal

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from sknce._kernels import simd

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_interrupts():
    """A process that a shell starts in the background ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=simd.supported_levels())
def level(request):
    """Run the test once at each vector level that the processor supports."""
    before = simd.get_level()
    simd.set_level(request.param)
    yield request.param
    simd.set_level(before)
