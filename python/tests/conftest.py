import pytest
import torch


@pytest.fixture(scope="session")
def device():
    """The GPU if there is one, and else the simulator."""
    return "cuda" if torch.cuda.is_available() else "cpu"
