"""Every way to an op that the recorder reads, and right habits that it could take for faults.

It prints a digest of all its results, which must be the same with and without `opmatch record`.
"""

import hashlib
import sys

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
torch.manual_seed(0)
digest = hashlib.sha256()


def show(*tensors):
    for tensor in tensors:
        digest.update(repr(tensor.detach().double().tolist()).encode())


def draw(*shape):
    return torch.randn(shape).to(device).requires_grad_()


def labels(limit, *shape):
    return torch.randint(1, limit, shape).to(device)


def ctc(x, **options):
    lengths = torch.tensor([[20, 12, 3], [4, 0, 4]])
    return F.ctc_loss(x.log_softmax(2), labels(6, 3, 4), *lengths, **options)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        twice = torch.zeros_like(x)
        twice.add_(x).mul_(2)
        ctx.save_for_backward(twice)
        return x * x

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0]


class Restore(torch.autograd.Function):
    """Spoils a tensor that an earlier op has saved, and puts it back in time."""

    @staticmethod
    def forward(ctx, y, shared):
        ctx.shared, ctx.kept = shared, shared.clone()
        shared.zero_()
        return y.clone()

    @staticmethod
    def backward(ctx, dy):
        ctx.shared.copy_(ctx.kept)
        return dy, None


class Refill(torch.autograd.Function):
    """Keeps nothing in its scratch memory, but fills it again."""

    scratch = torch.zeros(2, 4, 12, device=device)

    @staticmethod
    def forward(ctx, x):
        ctx.kept = x.clone()
        return Refill.scratch.copy_(x).square()

    @staticmethod
    def backward(ctx, dy):
        Refill.scratch[:1], Refill.scratch[1:] = ctx.kept[:1], ctx.kept[1:]
        return 2 * dy * Refill.scratch


def refilled(x):
    y = Refill.apply(Refill.apply(own := x * 0.5))
    z = Refill.apply(own)
    own.untyped_storage().resize_(0)
    return y + z


def penalty(x):
    (slope,) = torch.autograd.grad(x.abs().square().sum(), x, create_graph=True)
    return slope.square()


class Warming(torch.optim.Adam):
    def step(self):
        self.param_groups[0]["lr"] *= 2
        super().step()


def clipped(parameters):
    optimizer = Warming(parameters)
    optimizer.register_step_pre_hook(lambda *_: nn.utils.clip_grad_value_(parameters, 0.1))
    return optimizer


def restored(x):
    shared = x * 2
    return Restore.apply(shared.sin(), shared.data)


def autocast(module):
    def call(x):
        with torch.autocast(device, torch.bfloat16):
            return module(x)

    return call


def pooled_and_back(pool, unpool):
    return lambda x: unpool(*pool(x, 2, return_indices=True), 2)


norm = nn.BatchNorm1d(4).to(device)
half_norm = nn.BatchNorm2d(4).to(device, torch.bfloat16)
block = nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Linear(6, 3)).to(device)
future = torch.ones(6, 6, dtype=torch.bool, device=device).triu(1)
line, image, volume = (2, 4, 12), (2, 4, 8, 8), (2, 4, 4, 6, 6)
CALLS = [
    (line, nn.Conv1d(4, 6, 3, padding=2, dilation=2)),
    (image, nn.Conv2d(4, 6, (3, 2), stride=(2, 1), groups=2, bias=False)),
    (image, nn.Conv2d(4, 6, 3, padding=1).to(memory_format=torch.channels_last)),
    (volume, nn.Conv3d(4, 2, 3, padding=1)),
    (image, nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2)),
    (line, nn.Linear(12, 5)),
    ((3, 5), lambda x: torch.addmm(draw(3, 1), x, draw(5, 7), beta=0.5, alpha=3)),
    (line, lambda x: torch.baddbmm(draw(2, 4, 4), x, x.mT)),
    (image, lambda x: F.scaled_dot_product_attention(x, x * 2, x + 1, is_causal=True)),
    (line, nn.BatchNorm1d(4, affine=False, track_running_stats=False)),
    (image, nn.BatchNorm2d(4).eval()),
    (image, nn.InstanceNorm2d(4, affine=True)),
    (line, lambda x: norm(x) * norm(x + 1)),
    (image, nn.LayerNorm((8, 8))),
    (line, nn.LayerNorm(12, elementwise_affine=False)),
    (line, nn.RMSNorm(12) if hasattr(nn, "RMSNorm") else nn.Identity()),
    (line, lambda x: x.softmax(1) + x.log_softmax(-1)),
    (line, nn.MaxPool1d(3, 2, 1)),
    (image[1:], nn.MaxPool2d(3, 2, dilation=2, ceil_mode=True)),
    (volume, nn.MaxPool3d(2)),
    (image, nn.AvgPool2d(3, 2, 1, count_include_pad=False)),
    (volume, nn.AvgPool3d(2)),
    (image, lambda x: F.adaptive_avg_pool2d(x, 2) + F.adaptive_max_pool2d(x, 2)),
    (image, pooled_and_back(F.max_pool2d, F.max_unpool2d)),
    (volume, pooled_and_back(F.max_pool3d, F.max_unpool3d)),
    (line, lambda x: F.silu(F.gelu(F.gelu(x), approximate="tanh")).tanh().sigmoid()),
    (line, lambda x: F.leaky_relu_(x + 1, 0.3).add(0.1).relu_()),
    (line, lambda x: torch.maximum(x - draw(4, 1), x / (2 + x.abs())) * 0.3),
    (line, lambda x: x.amin(0) + x.max(0).values.mean() + x.sum((0, 2), keepdim=True)[0]),
    (line, lambda x: x.topk(3, 1, largest=False).values.gather(2, labels(12, 2, 2, 5))),
    (line, lambda x: torch.cat([x[:, 1:], x.flip(2)], 1).transpose(1, 2).contiguous().double()),
    (line, lambda x: F.binary_cross_entropy(x.sigmoid(), draw(*line).sigmoid(), reduction="sum")),
    (line, lambda x: F.binary_cross_entropy_with_logits(x, draw(*line).sigmoid())),
    ((9, 5), lambda x: F.cross_entropy(x, labels(5, 9), ignore_index=2)),
    ((9, 5), lambda x: F.cross_entropy(x, labels(5, 9), reduction="none").sum()),
    ((20, 3, 6), lambda x: ctc(x, zero_infinity=True)),
    (image, autocast(block)),
    (image, lambda x: checkpoint(block, x, use_reentrant=False)),
    (image, lambda x: checkpoint(block, x, use_reentrant=True)),
    (line, lambda x: Square.apply(x).sin()),
    (line, restored),
    (line, refilled),
    (line, penalty),
    (line, lambda x: x * -labels(9, 12).to(torch.uint8) + labels(9, 12) ** 40 % 7),
    (line, lambda x: F.pad(x.bfloat16() ** 3, (2, 2), "replicate").roll(1, 2)),
    (line, lambda x: x.sum() + x[x > 99].mean().nan_to_num()),
    (image, lambda x: half_norm(x.bfloat16() + 3)),
    (line, torch.compile(nn.Linear(12, 2).to(device), backend="eager", fullgraph=True)),
    ((6, 6), lambda x: x.masked_fill(future, -torch.inf).softmax(1)),
    (line, lambda x: x * torch.where(x > 0, x.detach().log(), 1)),
]
CALLS = [(shape, f.to(device) if isinstance(f, nn.Module) else f) for shape, f in CALLS]
OPTIMIZERS = [
    lambda p: torch.optim.SGD(p, 0.1),
    lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, dampening=0.1, weight_decay=0.01),
    lambda p: torch.optim.RMSprop(p, weight_decay=0.01, foreach=True),
    lambda p: torch.optim.Adam(p, weight_decay=0.01),
    lambda p: torch.optim.AdamW(p, betas=(0.8, 0.9)),
    clipped,
    lambda p: torch.optim.Adagrad(p),
]
weights = [nn.Parameter(draw(3, 5)) for _ in OPTIMIZERS]
optimizers = [make([p]) for make, p in zip(OPTIMIZERS, weights)]

for _ in range(3):
    for shape, function in CALLS:
        x = draw(*shape)
        y = function(x)
        y.backward(torch.randn(y.shape).to(y))
        show(y, x.grad)
    with torch.inference_mode():
        show(F.conv2d(draw(1, 7, 5, 5), draw(2, 7, 1, 1)))
    for p in weights:
        p.grad = torch.randn_like(p)
    for optimizer in optimizers:
        optimizer.step()
    show(*weights)
print(digest.hexdigest())
