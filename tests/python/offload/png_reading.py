"""How each library reads a PNG, for the tests of offload."""

import numpy as np
import pytest
import torch
from offloading import opened
from torchvision import io as tv_io
from torchvision import transforms

cv2 = pytest.importorskip("cv2")
CROP = transforms.Compose([transforms.CenterCrop(40), transforms.PILToTensor()])
READERS = {
    "pillow": lambda file: CROP(opened(file).convert("RGB")),
    "torchvision": lambda file: tv_io.decode_image(
        torch.frombuffer(bytearray(file), dtype=torch.uint8), "RGB"
    )[:, 9:49, 5:45],
    "opencv": lambda file: torch.from_numpy(
        cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)[9:49, 5:45].copy()
    ),
}
