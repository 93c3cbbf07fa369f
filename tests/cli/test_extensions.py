import numpy as np
import pytest
from PIL import Image
from reference import SMALL


@pytest.fixture
def mixed(pinfeed, tmp_path):
    """One picture in two classes, each time as a PNG and as a TGA."""
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8))
    for name in "ant", "bee":
        (tmp_path / name).mkdir()
        image.save(tmp_path / name / "a.png")
        image.save(tmp_path / name / "b.TGA", compression="tga_rle")
    if "without stb_image" in pinfeed("check", tmp_path / "ant/b.TGA", code=None).stdout:
        pytest.skip("needs a build with stb_image")
    return tmp_path


def test_a_listing_leaves_tga_and_psd_out_and_says_so_once(pinfeed, mixed):
    (mixed / "bee/c.psd").touch()
    for folder, images in (mixed, 3), (mixed / "ant", 1):
        told = pinfeed("check", folder).stderr
        assert told.count("TGA or PSD") == 1
        assert f"{images} image(s)" in told and "extensions" in told
    assert pinfeed.json("check", mixed)["samples"] == 2


def test_they_are_listed_on_request(pinfeed, mixed):
    both = pinfeed.dump(mixed, *SMALL, "--extensions", "png,.tga")
    assert both["label"].tolist() == [0, 0, 1, 1]
    assert (both["image"] == both["image"][0]).all()
    assert "TGA or PSD" not in pinfeed("check", mixed, "--extensions", "png").stderr


def test_a_folder_with_nothing_else_says_how_to_ask_for_them(pinfeed, mixed):
    (mixed / "ant/a.png").unlink()
    assert "among the extensions" in pinfeed("check", mixed / "ant", code=1).stderr
    assert pinfeed.json("check", mixed / "ant", "--extensions", "tga")["samples"] == 1


def test_a_file_that_is_named_needs_no_request(pinfeed, mixed):
    tga, png = (pinfeed.dump(mixed / "ant" / name, *SMALL) for name in ("b.TGA", "a.png"))
    assert (tga["image"] == png["image"]).all()
    told = pinfeed("check", mixed / "ant/b.TGA", "--extensions", "tga", code=2).stderr
    assert "--extensions is for a folder" in told
