"""Custom autograd Functions and a custom op. The argument `wrong` adds the faulty ones."""

import sys

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint


def function(name, forward, backward):
    """Both get the context, which keeps the arguments as `given`."""

    def keeping(context, *given):
        context.given = given
        return forward(context, *given)

    methods = {"forward": staticmethod(keeping), "backward": staticmethod(backward)}
    return type(name, (torch.autograd.Function,), methods).apply


def kept(context, value):
    context.kept = value
    return value


def turned(x):
    return torch.cat([-x[..., 4:], x[..., :4]], -1)


def rotary(name, sign):
    return function(
        name,
        lambda _, x, angle: x * angle.cos() + turned(x) * angle.sin(),
        lambda c, dy: (dy * c.given[1].cos() + sign * turned(dy * c.given[1].sin()), None),
    )


def hidden_square(_, x):
    y = torch.zeros_like(x)
    y.numpy()[:] = x.detach().numpy() ** 2
    return y


def plain_square(x):
    return x * x


def plain_gate(a, b):
    return F.silu(a) * b


def dropped(context, x):
    return x * kept(context, torch.empty_like(x).bernoulli_(0.5))


RIGHT = [
    lambda x: rotary("Rotary", -1)(x, torch.randn(8)),
    lambda x: rotary("Half", -1)(x.bfloat16(), torch.randn(8).bfloat16()),
    lambda x: checkpoint(rotary("Again", -1), x, torch.randn(8), use_reentrant=False),
    lambda x: function(
        "Pair",
        lambda _, x: (x > 0, x.sin(), 2 * x),
        lambda c, _, a, b: a * c.given[0].cos() + 2 * b,
    )(x)[1],
    lambda x: function(
        "Second",
        lambda _, n, a, b: n * a * b,
        lambda c, dy: (None, None, c.given[0] * c.given[1] * dy),
    )(3, torch.randn(8), x),
    lambda x: function("InPlace", lambda c, x: c.mark_dirty(x) or x.mul_(3), lambda _, dy: 3 * dy)(
        x + 1
    ),
    function("Dropout", dropped, lambda c, dy: dy * c.kept),
    lambda x: function(
        "Softplus",
        lambda c, x: kept(c, F.softplus(x)).clone(),
        lambda c, dy: dy * (1 - (-c.kept).exp()),
    )(x - 8),
    function("Reversed", lambda _, x: x.view_as(x), lambda _, dy: -0.3 * dy),
    function(
        "Rounded", lambda _, x: (x * 4).round() / 4, lambda c, dy: dy * (c.given[0].abs() < 1)
    ),
    function("Spike", lambda _, x: (x > 0).float(), lambda c, dy: dy / (1 + c.given[0].square())),
    function("Clamped", lambda _, x: x.clamp(-1, 1), lambda _, dy: dy),
    function("Hidden", hidden_square, lambda c, dy: (3 if wrong else 2) * c.given[0] * dy),
    function("Scaled", lambda _, x: x * float(x.max()), lambda c, dy: dy * c.given[0].max()),
]
shared = function("Shared", lambda c, x: kept(type(c), x.exp()).clone(), lambda c, dy: dy * c.kept)
WRONG = [
    lambda x: rotary("Unturned", 1)(x, torch.randn(8)),
    function("Unscaled", lambda _, x: x * 2, lambda _, dy: dy),
    function("Mismasked", lambda _, x: x.relu(), lambda c, dy: dy * (c.given[0] > 0.5)),
    function("Undropped", dropped, lambda c, dy: dy * (1 - c.kept)),
    lambda x: shared(shared(x) / 9),
]

if __name__ == "__main__":
    wrong = "wrong" in sys.argv

    @torch.library.custom_op("own::gate", mutates_args=())
    def gate(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return (a.sigmoid() if wrong else F.silu(a)) * b

    def gate_backward(context, dy):
        a, b = context.saved_tensors
        return dy * b * a.sigmoid() * (1 + a * (1 - a.sigmoid())), dy * F.silu(a)

    gate.register_autograd(
        gate_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
    )
    torch.manual_seed(0)
    total = 0
    for call in [*RIGHT, lambda x: gate(x, x + 1), *WRONG * wrong]:
        y = call(torch.randn(6, 8, requires_grad=True))
        total = total + (y * torch.randn(y.shape)).sum()
    total.backward()
    print(total.item(), torch.rand(1).item())
