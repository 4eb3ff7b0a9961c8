"""The network that finds the lane, trained on rendered frames."""

import torch
from road import snapshots
from torch import nn

TRAINING_ROADS = range(10_000, 30_000)
EPOCHS, BATCH = 8, 50


def trained() -> torch.export.ExportedProgram:
    frames, truths = map(torch.tensor, snapshots(TRAINING_ROADS))
    torch.manual_seed(0)
    features = [
        nn.Conv2d(1, 16, 5, 2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, 2),
        nn.ReLU(),
        nn.Conv2d(32, 48, 3, 2),
        nn.ReLU(),
    ]
    network = nn.Sequential(*features, nn.Flatten(), nn.Linear(48 * 2 * 4, 64), nn.ReLU(), nn.Linear(64, 2))
    batches = torch.cat([torch.randperm(len(frames)) for _ in range(EPOCHS)]).split(BATCH)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.mse_loss(network(frames[batch]), truths[batch]).backward()
        optimiser.step()
        schedule.step()
    return torch.export.export(network.eval(), (frames[:1],))
