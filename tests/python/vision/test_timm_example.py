import math
import os
import re
import sys

from PIL import Image
from support import ROOT, run


def test_the_example_learns_with_timms_recipe_and_mixing(tmp_path):
    for colour in ("red", "blue"):
        (tmp_path / colour).mkdir()
        for number in range(8):
            Image.new("RGB", (40 + number, 48), colour).save(tmp_path / colour / f"{number}.jpg")
    flags = ["--model=resnet18", "--epochs=16", "--image-size=16"]
    # On a busy machine OpenMP's threads mostly wait for each other.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    example = ROOT / "examples/timm_recipe/train_resnet.py"
    output = run(sys.executable, example, tmp_path, *flags, env=environment)
    losses = [float(loss) for loss in re.findall(r"loss (\S+),", output)]
    assert len(losses) == 16
    # The classes are balanced, so a model that ignores the images never gets below log 2.
    assert min(losses) < 0.8 * math.log(2)
