import math

import pytest

from pinfeed.offload import payoff
from pinfeed.vision import handover


@pytest.fixture(autouse=True)
def never_stops_recording(request, monkeypatch):
    """Or a test of many breaks would compare the libraries with themselves."""
    monkeypatch.setattr(handover, "_said", set())
    if "may_stop_recording" not in request.fixturenames:
        monkeypatch.setattr(payoff, "_TRIAL_SAMPLES", math.inf)


@pytest.fixture
def may_stop_recording():
    pass
