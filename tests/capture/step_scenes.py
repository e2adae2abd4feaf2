"""Whole programs as users write them. They run one after another, with `erfinv` after each."""

import sys

import torch
from torch import nn

WIDTH = 256


class Net(nn.Module):
    def __init__(self, layers=4):
        super().__init__()
        self.h = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU())
            for _ in range(layers)
        )
        self.head = nn.Linear(WIDTH, 10)

    def forward(self, x):
        for layer in self.h:
            x = x + layer(x)
        return self.head(x)


def batch(rows=512):
    return torch.randn(rows, WIDTH, device="cuda")


def inference():
    net = Net().cuda().eval()
    with torch.no_grad():
        for _ in range(7):
            net(batch()).argmax(1).cpu()


def accumulation():
    net = Net().cuda()
    optimiser = torch.optim.AdamW(net.parameters())
    for number in range(12):
        (net(batch()).square().mean() / 4).backward()
        if number % 4 == 3:
            optimiser.step()
            optimiser.zero_grad()


def epochs():
    net = Net().cuda()
    optimiser = torch.optim.SGD(net.parameters(), 0.1, momentum=0.9)
    for _ in range(2):
        for _ in range(5):
            optimiser.zero_grad()
            net(batch()).square().mean().backward()
            optimiser.step()
        with torch.no_grad():
            for _ in range(3):
                net(batch(128)).sum().item()


@torch.no_grad()
def warm_up():
    net, x = Net().cuda(), batch()
    for _ in range(3):
        net(x)
    torch.cuda.synchronize()
    for _ in range(10):
        net(x)
    torch.cuda.synchronize()


@torch.no_grad()
def one_pass():
    Net(12).cuda()(batch())


@torch.no_grad()
def initialisation():
    with torch.device("cuda"):
        net = Net(12)
    for each in net.parameters():
        nn.init.normal_(each, std=0.02)
    net(batch(8))


def one_update():
    with torch.device("cuda"):
        net = Net(12)
    optimiser = torch.optim.AdamW(net.parameters(), foreach=False)
    net(batch()).sum().backward()
    optimiser.step()


@torch.no_grad()
def functional_layers():
    weights, x = [batch(WIDTH) for _ in range(8)], batch()
    for each in weights:
        x = torch.relu(x @ each)
    x.sum().item()


@torch.no_grad()
def norms_of_weights():
    net = Net(12).cuda()
    net(batch())
    for each in net.h[0].parameters():
        each.norm()


@torch.no_grad()
def generation():
    net, embed = Net().cuda(), nn.Embedding(10, WIDTH).cuda()
    tokens = torch.zeros(16, dtype=torch.long, device="cuda")
    for _ in range(9):
        chosen = net(embed(tokens))[-1].argmax(keepdim=True)
        tokens = torch.cat([tokens, chosen])


@torch.no_grad()
def graph():
    net, x, recorded = Net().cuda(), batch(), torch.cuda.CUDAGraph()
    net(x)
    with torch.cuda.graph(recorded):
        net(x)
    for _ in range(6):
        x.copy_(batch())
        recorded.replay()
    torch.cuda.synchronize()


def collective():
    torch.distributed.init_process_group(
        "nccl", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    net = Net().cuda()
    optimiser = torch.optim.SGD(net.parameters(), 0.1)
    for _ in range(3):
        net(batch()).sum().backward()
        for each in net.head.parameters():
            torch.distributed.all_reduce(each.grad)
        optimiser.step()
    torch.distributed.destroy_process_group()


@torch.no_grad()
def large():
    """Holds 20 GiB of weights."""
    with torch.device("cuda"):
        net = nn.Sequential(*(nn.Linear(1 << 15, 1 << 15, bias=False) for _ in range(5)))
    for _ in range(3):
        net(torch.randn(8, 1 << 15, device="cuda"))


for name in sys.argv[1:]:
    globals()[name]()
    torch.empty(1, device="cuda").erfinv_()
