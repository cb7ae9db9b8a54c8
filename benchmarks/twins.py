"""The coupling flow and its adversarial training in PyTorch, the Cycle-Flow paper's framework."""

import math

import numpy as np
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def perceptron(weights, *index):
    """One network of a jaxfd stack."""
    layers = []
    for kernel, bias in weights:
        layer = nn.Linear(kernel.shape[-1], kernel.shape[-2])
        layer.weight.data, layer.bias.data = (
            torch.tensor(np.asarray(a)[index]) for a in (kernel, bias[..., 0])
        )
        layers += [layer, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1]).to(DEVICE)


class Flow(nn.Module):
    def __init__(self, weights):
        super().__init__()
        count = len(weights[0][0])
        self.s, self.t = (nn.ModuleList(perceptron(weights, i, j) for i in range(count)) for j in range(2))

    def forward(self, x, context):
        half, log_det = x.shape[1] // 2, 0
        for s_net, t_net in zip(self.s, self.t, strict=True):
            given = torch.cat([x[:, :half], context], 1)
            s = torch.tanh(s_net(given))
            x, log_det = torch.cat([x[:, half:] * s.exp() + t_net(given), x[:, :half]], 1), log_det + s.sum(1)
        return x.roll(len(self.s) * half, 1), log_det

    def inverse(self, z, context):
        half = z.shape[1] // 2
        z = z.roll(-len(self.s) * half, 1)
        for s_net, t_net in zip(self.s[::-1], self.t[::-1], strict=True):
            given = torch.cat([z[:, -half:], context], 1)
            z = torch.cat(
                [z[:, -half:], (z[:, :-half] - t_net(given)) * (-torch.tanh(s_net(given))).exp()], 1
            )
        return z

    def log_prob(self, x, context):
        z, log_det = self(x, context)
        return log_det - 0.5 * (z * z + math.log(2 * math.pi)).sum(1)


def scorer(weights, x, context, block, compiled=False):
    """Log-probabilities, a cache-sized block at a time."""
    log_prob = Flow(weights).log_prob
    log_prob = torch.compile(log_prob, dynamic=False) if compiled else log_prob
    pieces = list(zip(*(torch.tensor(a, device=DEVICE).split(block) for a in (x, context)), strict=True))

    @torch.inference_mode()
    def call():
        return torch.cat([log_prob(*piece) for piece in pieces]).cpu().numpy()

    return call


def trainer(flow_weights, discriminator_weights, rows, features, schedule, weight, compiled=False):
    """The steps of `flows.train` on `flows.CycleFlow`, with a fused AdamW."""
    flow = Flow(flow_weights)
    judges = nn.ModuleList(perceptron(discriminator_weights, i) for i in range(2))
    own, theirs = list(flow.parameters()), list(judges.parameters())
    optimiser = torch.optim.AdamW(own + theirs, schedule.rate, weight_decay=schedule.decay, fused=True)
    rows = torch.tensor(rows, device=DEVICE)

    def flow_loss(x, context, noise):
        z, log_det = flow(x, context)
        fakes = [torch.cat([a, context], 1) for a in (z, flow.inverse(noise, context))]
        fooled = sum(((judge(fake) - 1) ** 2).mean() for judge, fake in zip(judges, fakes, strict=True))
        return (0.5 * (z * z).sum(1) - log_det).mean() + weight * fooled, [fake.detach() for fake in fakes]

    def judges_loss(x, context, noise, fakes):
        total = 0
        for judge, real, fake in zip(judges, (noise, x), fakes, strict=True):
            on_real, on_fake = judge(torch.cat([torch.cat([real, context], 1), fake])).chunk(2)
            total = total + ((on_real - 1) ** 2 + on_fake**2).mean()
        return total

    if compiled:
        flow_loss, judges_loss = torch.compile(flow_loss), torch.compile(judges_loss)

    def call():
        for _ in range(schedule.steps):
            batch = rows[torch.randint(len(rows), (schedule.batch,), device=DEVICE)]
            x, context = batch[:, :features], batch[:, features:]
            noise = torch.randn_like(x)
            optimiser.zero_grad()
            loss, fakes = flow_loss(x, context, noise)
            loss.backward(inputs=own)
            judges_loss(x, context, noise, fakes).backward()
            optimiser.step()
        return loss.item()

    return call
