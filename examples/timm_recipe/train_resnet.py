"""Trains a ResNet with timm's recipe: RandAugment, random erasing, mixup and cutmix.

python train_resnet.py FOLDER

With a GPU, the images are decoded, augmented and mixed there.
"""

import argparse

import torch
import torchvision

import pinfeed
from pinfeed import vision


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="holds CLASS/*.jpg")
    parser.add_argument("--model", default="resnet50", help="one of torchvision's")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--image-size", type=int, default=224)
    return parser.parse_args()


def timm_recipe(size: int) -> list[vision.Step]:
    """What timm's create_transform makes for training with these settings."""
    return [
        vision.RandomResizedCrop(size, interpolation="bicubic"),
        vision.RandomHorizontalFlip(),
        vision.TimmRandAugment("rand-m9-mstd0.5-inc1", "bicubic", fill=(124, 116, 104)),
        vision.Normalize(),
        vision.TimmRandomErasing(0.25, mode="pixel"),
    ]


def main() -> None:
    arguments = parse_arguments()
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    steps = timm_recipe(arguments.image_size)
    transform = vision.Transform(steps, "bfloat16" if on_gpu else "float32", "nhwc")
    photos = vision.ImageFolder(arguments.folder, transform)
    classes = len(photos.classes)
    mixed = vision.with_mixing(
        photos, 0.8, 1.0, classes=classes, label_smoothing=0.1, pairing="timm"
    )
    # A last batch of one image would give batch normalisation nothing to average.
    batch_size = min(arguments.batch_size, len(photos))
    loader = pinfeed.Loader(mixed, batch_size, shuffle=True, drop_last=True, device=device)

    torch.manual_seed(0)
    model = torchvision.models.get_model(arguments.model, num_classes=classes)
    model.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, arguments.epochs)

    for epoch in range(arguments.epochs):
        total = torch.zeros((), device=device)
        for batch in loader.epoch(epoch):
            with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
                # The permutation copies nothing: it is PyTorch's channels_last.
                logits = model(batch["image"].permute(0, 3, 1, 2))
                loss = torch.nn.functional.cross_entropy(logits, batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
        schedule.step()
        waited = loader.stats()["wait_fraction"]
        print(f"epoch {epoch}: loss {total / len(loader):.3f}, waiting {waited:.0%}", flush=True)


if __name__ == "__main__":
    main()
