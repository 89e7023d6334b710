"""Each reference must match its own definition, forward and backward, and not a skewed copy."""

import opmatch
import pytest
import torch
import torch.nn.functional as F


def places(x, *values):
    return torch.tensor(values, device=x.device)


def writes_through_views(x, y):
    out = torch.zeros_like(x)
    out[:, ::2] = x[:, 1::2]
    out[1].add_(y[0], alpha=2)
    out.T[3:5] *= y.T[:2]
    out.diagonal().fill_(7)
    return out


def fills_an_empty_tensor(x, y):
    out = torch.empty_like(x)
    for row in range(len(x)):
        out[row] = x[row] * y[-row]
    return out


def puts_by_index(x, y):
    out = x.clone()
    out[places(x, 2, 0)] = y[:2]
    return out.index_add(1, places(x, 1, 1, 5), y[:, :3])


def rotary(x, y):
    angles = torch.outer(torch.arange(4.0), 100 ** -torch.linspace(0, 1, 3)).to(x)
    first, second = x.chunk(2, -1)
    return torch.cat([first * angles.cos() - second * angles.sin(), second * y[:, :3]], -1)


def masked_attention(x, y):
    scores = (x @ y.T).masked_fill(torch.ones(4, 4).triu(1).bool().to(x.device), float("-inf"))
    return scores.softmax(-1) @ y


def padded_attention(x, w):
    seen = torch.arange(6, device=x.device)[:, None] > torch.arange(3, device=x.device)
    return F.scaled_dot_product_attention(x[..., :3], w[:2], w[2:], attn_mask=seen)


OF_MATRICES = [
    writes_through_views,
    fills_an_empty_tensor,
    puts_by_index,
    rotary,
    masked_attention,
    lambda x, y: torch.where(x > 0, x * y, F.elu(y)) - F.softplus(x) + F.hardswish(y),
    lambda x, y: torch.einsum("ij,kj->ik", x, y).tril() + F.linear(x, y, y[:, 0]),
    lambda x, y: (x.var(1, keepdim=True) + y.logsumexp(0), x.mean() * y.amin(1)),
    lambda x, y: F.normalize(x, dim=1) + F.rms_norm(y, (6,), x[0], 1e-6),
    lambda x, y: x.topk(3).values.cumsum(0).flip(1) + y.sort(0).values[:, :3],
    lambda x, y: F.pad(x, (1, -2, 0, 1), value=3).roll(2, 1)[:4] * y.repeat(1, 2)[:, 3:8],
    lambda x, y: F.cross_entropy(x + y, places(x, 1, 5, -100, 0)),
    lambda x, y: (x * y).nan_to_num(0.5) + torch.where((x + y).isnan(), 0, x + y),
    lambda x, y: F.mse_loss(x, y) + F.smooth_l1_loss(x, y),
    lambda x, y: F.kl_div(x.log_softmax(1), y.softmax(1), reduction="batchmean"),
    lambda x, y: x.gather(1, places(x, [0, 5], [1, 1])) + F.embedding(places(x, 3, 0), y)[:, :2],
    lambda x, y: x.unfold(1, 3, 2).sum(-1) + y[places(x, 0, 3), places(x, 1, -1)],
]
OF_IMAGES = [
    lambda x, w: F.interpolate(x + w[0, 0, 0, 0], scale_factor=2, mode="bilinear"),
    lambda x, w: F.interpolate(x + w[0, 0, 0, 0], (7, 13), mode="bicubic").roll((2, -1), (2, 3)),
    padded_attention,
    lambda x, w: F.max_pool2d(F.conv2d(x, w, stride=(1, 2), padding=1), 2, ceil_mode=True),
    lambda x, w: F.avg_pool2d(F.conv_transpose2d(x, w, stride=2, output_padding=1), 3, 2, 1),
    lambda x, w: F.group_norm(x, 2, w[:, 0, 0, 0], w[:, 1, 0, 0]) + F.instance_norm(x),
    lambda x, w: F.interpolate(F.adaptive_avg_pool2d(x, (3, 1)), scale_factor=2) * w[0, 0, 0, 0],
    lambda x, w: F.scaled_dot_product_attention(x[..., :3], w[:2], w[2:], scale=0.3),
]
REFERENCES = [(it, [(4, 6), (4, 6)]) for it in OF_MATRICES]
REFERENCES += [(it, [(2, 4, 6, 5), (4, 4, 3, 3)]) for it in OF_IMAGES]


def skewed(reference):
    def kernel(x, y):
        return reference(x, y * 1.01)

    return kernel


@pytest.mark.parametrize(("reference", "shapes"), REFERENCES)
def test_a_reference_is_its_definition(reference, shapes, randn):
    examples = [randn(*shape) for shape in shapes]
    result = opmatch.compare(reference, reference, *examples, grad=True, declares="drops_nan")
    assert result and not result.notes, result.explanation()
    assert opmatch.compare(skewed(reference), reference, *examples).verdict == "wrong"
