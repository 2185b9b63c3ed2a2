"""The ShuffleNet architecture, and the folding of its channel shuffles."""

# ruff: noqa: E402

import pytest

torch = pytest.importorskip("torch")

from models.train.shuffle_folding import fold_shuffles
from models.train.shufflenet import ShuffleNet


def test_full_width_network_has_published_size():
    size_bytes = sum(parameter.nbytes for parameter in ShuffleNet(3, 1.0).parameters())
    assert round(size_bytes / 1e6, 2) == 5.87


@pytest.mark.parametrize("width", [0.5, 1.0])
def test_folding_preserves_logits(width):
    torch.manual_seed(0)
    network = ShuffleNet(3, width).double()
    images = torch.randn(8, 3, 48, 48).double()
    with torch.no_grad():
        for parameter in network.parameters():  # the initial weights are symmetric, and would hide a wrong permutation
            parameter += 0.1 * torch.randn_like(parameter)
        torch.optim.swa_utils.update_bn([images], network)
        expected = network.eval()(images)
        assert expected.std(dim=0).min() > 1e-4
        assert torch.allclose(fold_shuffles(network)(images), expected, rtol=0, atol=1e-9)
