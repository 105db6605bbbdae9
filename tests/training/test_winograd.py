import pytest
import torch

from ddpm_training.networks.winograd import Convolution


@pytest.mark.parametrize(
    ("shape", "padding"),
    [
        *(
            (each, "zeros")
            for each in [(8, 48, 8, 8), (2, 64, 16, 20), (6, 50, 13, 10), (40, 48, 4, 7)]
        ),
        *((each, "circular") for each in [(2, 64, 16, 20), (20, 48, 4, 8)]),
    ],
)
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_a_learning_convolution_has_the_direct_ones_answer_and_gradients(shape, padding, layout):
    torch.manual_seed(0)
    layer = Convolution(shape[1], 56).to(memory_format=layout)
    layer.padding_mode = padding
    x = torch.randn(shape).contiguous(memory_format=layout).requires_grad_()
    quick, direct = layer.train()(x), layer.eval()(x)
    assert not torch.equal(quick, direct)
    pull = torch.randn_like(direct)
    found, expected = (
        (each, *torch.autograd.grad(each, (x, layer.weight, layer.bias), pull))
        for each in (quick, direct)
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < 1e-5 * theirs.norm()
