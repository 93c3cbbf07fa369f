import pytest

from pinfeed.vision import handover


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def device_type(request, monkeypatch):
    """Where a loader with the device "cuda" then delivers."""
    monkeypatch.setattr(handover, "_said", set())
    if request.param == "real":
        return "cuda"
    request.getfixturevalue("simulated_gpu")
    return "cpu"


@pytest.fixture
def warnings(caplog):
    def so_far():
        texts = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
        return [text for text in texts if "/dev/shm" not in text]

    return so_far
