"""Three steps of fine-tuning a public model from its real weights,
on padded batches, with clipping.

usage: fine_tune.py MODEL f32|bf16

MODEL is a safetensors file of timm's resnet18, or a name that `transformers` can load.
"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bazel-bin/lib/opmatch/python"))
from opmatch.pytorch.files import read_tensors

name, precision = sys.argv[1:]
torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.conv1 = nn.Conv2d(before, after, 3, after // before, 1, bias=False)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(after), nn.BatchNorm2d(after)
        shortcut = nn.Conv2d(before, after, 1, 2, bias=False), nn.BatchNorm2d(after)
        self.downsample = nn.Sequential(*shortcut * (after > before))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        y += self.downsample(x)
        return y.relu_()


def resnet18(path):
    model = nn.Sequential()
    model.conv1, model.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    model.act, model.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    for number, width in enumerate((64, 128, 256, 512), 1):
        blocks = Block(max(width // 2, 64), width), Block(width, width)
        model.add_module(f"layer{number}", nn.Sequential(*blocks))
    model.pool, model.flatten, model.fc = (
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 1000),
    )
    model.load_state_dict(read_tensors(Path(path)))
    return model


def images(size=112):
    """Smooth ones of two sizes, padded to one."""
    first, second = (
        F.interpolate(torch.randn(1, 3, 9, 9), it, mode="bilinear") for it in (size, 80)
    )
    return torch.cat([first, F.pad(second, (0, size - 80, 0, size - 80))])


def texts(step):
    words = (__doc__ + " The quick brown fox jumps over the lazy dog.").split()[step:]
    batch = tokenizer(
        [" ".join(words[:16]), " ".join(words[16:22])], padding=True, return_tensors="pt"
    )
    return dict(batch, labels=batch.input_ids.masked_fill(batch.attention_mask == 0, -100))


def loss_at(step):
    if name.endswith(".safetensors"):
        return F.cross_entropy(model(images()), torch.randint(1000, (2,)))
    return (
        model(images(), labels=torch.tensor([0, 1])) if "dino" in name else model(**texts(step))
    ).loss


if name.endswith(".safetensors"):
    model = resnet18(name)
else:
    import transformers

    if "dino" in name:
        model = transformers.AutoModelForImageClassification.from_pretrained(name)
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokenizer.pad_token = tokenizer.eos_token

optimizer = torch.optim.AdamW(model.train().parameters(), 5e-5)
for step in range(3):
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
        loss = loss_at(step)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step + 1}: loss {loss.item():.6f}")
