"""Trains a small video classifier, and tests it on several clips of each video.

python classify.py TRAIN_FOLDER TEST_FOLDER

With a GPU, the clips are decoded and augmented there.
"""

import argparse

import torch
from torch import nn

import pinfeed
from pinfeed import vision
from pinfeed.video import VideoFolder

TEST_CLIPS = 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", help="holds CLASS/*.mp4")
    parser.add_argument("test", help="holds the same classes")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--frames", type=int, default=16)
    parser.add_argument("--stride", type=int, default=4)
    parser.add_argument("--image-size", type=int, default=112)
    return parser.parse_args()


def make_model(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv3d(inputs, outputs, 3, 2, 1), nn.GroupNorm(4, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(64, classes))


def classify(model: nn.Module, clips: torch.Tensor) -> torch.Tensor:
    # Conv3d takes the channels before the frames.
    logits: torch.Tensor = model(clips.transpose(1, 2))
    return logits


@torch.no_grad()
def accuracy(model: nn.Module, loader: pinfeed.Loader) -> float:
    """A video's clips are neighbours, and vote together."""
    votes, labels = [], []
    for batch in loader:
        votes.append(classify(model, batch["video"]).softmax(1))
        labels.append(batch["label"].clone())
    chosen = torch.cat(votes).unflatten(0, (-1, TEST_CLIPS)).sum(1).argmax(1)
    return float((chosen == torch.cat(labels)[::TEST_CLIPS]).float().mean())


def main() -> None:
    arguments = parse_arguments()
    frames, stride, size = arguments.frames, arguments.stride, arguments.image_size
    train = VideoFolder(arguments.train, vision.train_transform(size), frames=frames, stride=stride)
    test = VideoFolder(
        arguments.test,
        vision.eval_transform(size),
        frames=frames,
        stride=stride,
        sampling="even",
        clips_per_video=TEST_CLIPS,
        classes=train.classes,
    )
    train_loader = pinfeed.Loader(train, arguments.batch_size, shuffle=True, device="auto")
    test_loader = pinfeed.Loader(test, arguments.batch_size, device=train_loader.device)

    torch.manual_seed(0)
    model = make_model(len(train.classes)).to(train_loader.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for epoch in range(arguments.epochs):
        total = torch.zeros((), device=train_loader.device)
        for batch in train_loader.epoch(epoch):
            loss = nn.functional.cross_entropy(classify(model, batch["video"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
        right = accuracy(model, test_loader)
        print(f"epoch {epoch}: loss {total / len(train_loader):.3f}, right {right:.0%}", flush=True)


if __name__ == "__main__":
    main()
