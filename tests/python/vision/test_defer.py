"""defer where it gives finished tensors."""

import copy
import io
import pickle
import zipfile

import numpy as np
import pytest
import torch
from deferring import (
    FIXED,
    MEAN,
    RANDOM,
    STD,
    broken_jpeg,
    jpeg,
    jpeg_of_many_scans,
    load,
    with_pillow,
)
from PIL import Image, ImageFile, ImageFilter, ImageOps, UnidentifiedImageError
from support import Made, assert_same, run_python
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import pinfeed
from pinfeed import vision
from pinfeed.vision import defer


def loaded(path):
    image = Image.open(path)
    image.load()
    return image


def read_halfway(path):
    file = io.BytesIO(path.read_bytes())
    file.read(10)
    return file


INPUTS = {
    "Path": lambda path: path,
    "str": str,
    "bytes": lambda path: path.read_bytes(),
    "bytearray": lambda path: bytearray(path.read_bytes()),
    "memoryview": lambda path: memoryview(path.read_bytes()),
    "BytesIO": read_halfway,
    "unloaded": lambda path: Image.open(io.BytesIO(path.read_bytes())),
    "loaded": loaded,
    "converted": lambda path: loaded(path).convert("RGBA"),
    "array": lambda path: np.asarray(loaded(path)),
    "strided array": lambda path: np.asfortranarray(loaded(path).convert("RGBA")),
    "encoded array": lambda path: np.fromfile(path, np.uint8),
    "encoded tensor": lambda path: torch.from_numpy(np.fromfile(path, np.uint8)),
    "dict of bytes": lambda path: {"bytes": path.read_bytes(), "path": "elsewhere.jpg"},
    "dict of a path": lambda path: {"bytes": None, "path": str(path)},
}


@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input_gives_torchvisions_bytes(kind, photos):
    for path in (photos / "a/0.png", photos / "a/3.jpg"):
        assert_same(defer(FIXED)(INPUTS[kind](path)), with_pillow(path))


def test_an_open_file_and_a_grey_array_are_read(photos):
    path = photos / "a/3.jpg"
    with path.open("rb") as file:
        assert_same(defer(FIXED)(file), with_pillow(path))
    grey = loaded(path).convert("L")
    assert_same(defer(FIXED)(np.asarray(grey)), FIXED(grey.convert("RGB")))


def test_a_draft_and_an_edit_of_a_pillow_image_are_kept():
    drafted, edited = Image.open(io.BytesIO(jpeg(0))), Image.open(io.BytesIO(jpeg(0)))
    drafted.draft("RGB", (40, 32))
    edited.paste((1, 2, 3), (0, 0, 50, 50))
    for image in (drafted, edited):
        assert_same(defer(FIXED)(image), FIXED(image))


def test_hugging_faces_dict_is_turned_upright_as_its_own_decoding_does():
    import datasets

    exif = Image.Exif()
    exif[0x0112] = 6
    file = jpeg(0, exif=exif)
    stored = {"bytes": file, "path": None}
    upright = FIXED(datasets.Image().decode_example(stored))
    assert_same(upright, FIXED(ImageOps.exif_transpose(Image.open(io.BytesIO(file)))))
    assert_same(defer(FIXED)(stored), upright)
    assert_same(defer(FIXED)(file), with_pillow(io.BytesIO(file)))
    for image in (file, loaded(io.BytesIO(file))):
        assert_same(defer(FIXED, exif_orientation=True)(image), upright)


def test_a_list_of_transforms_gives_a_list_of_views():
    grey = transforms.Compose(
        [transforms.Resize((8, 9)), transforms.Grayscale(), transforms.PILToTensor()]
    )
    own = vision.Transform([vision.CenterCrop(5)], "uint8", "nhwc")
    image = loaded(io.BytesIO(jpeg(0)))
    middle = torch.from_numpy(np.array(transforms.CenterCrop(5)(image)))
    assert_same(defer([FIXED, grey, own])(jpeg(0)), [FIXED(image), grey(image), middle])
    first, second = defer([RANDOM, RANDOM])(jpeg(0))
    assert not first.equal(second)


def test_draws_follow_torchs_generator_also_in_a_copy():
    transform = defer(RANDOM)

    def two_calls(function, seed):
        torch.manual_seed(seed)
        return torch.stack([function(jpeg(0)), function(jpeg(0))])

    first = two_calls(transform, 1)
    assert not first[0].equal(first[1])
    assert not first.equal(two_calls(transform, 2))
    for same in (transform, pickle.loads(pickle.dumps(transform)), copy.deepcopy(transform)):
        assert first.equal(two_calls(same, 1))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", [pinfeed.DataLoader, torch.utils.data.DataLoader])
def test_any_loader_on_the_cpu_gives_torchvisions_bytes(kind, workers, photos):
    paths, transform = sorted(photos.glob("*/*")), defer(FIXED)
    (batch,) = kind(Made(24, lambda i: transform(paths[i])), 24, num_workers=workers)
    assert_same(batch, torch.stack([with_pillow(path) for path in paths]))


def test_errors_are_those_that_a_data_set_catches_of_pillow(tmp_path):
    path = tmp_path / "cut.jpg"
    with pytest.raises(FileNotFoundError, match=r"cut\.jpg"):
        defer(FIXED)(path)
    for content in (b"", b"no image", jpeg(0)[:-900], broken_jpeg(0)):
        path.write_bytes(content)
        with pytest.raises(UnidentifiedImageError, match=r"cut\.jpg: ") as caught:
            defer(FIXED)(path)
        assert isinstance(caught.value, pinfeed.SampleError)


def test_a_damaged_file_behind_a_pillow_image_is_named(photos, tmp_path):
    for whole in (photos / "a/0.png", photos / "a/3.jpg"):
        path = tmp_path / whole.name
        path.write_bytes(whole.read_bytes()[:-200])
        with Image.open(path) as image, pytest.raises(pinfeed.SampleError, match=whole.name):
            defer(FIXED)(image)


@pytest.mark.parametrize("workers", [0, 2])
def test_damaged_bytes_are_named_by_their_sample(workers):
    transform = defer(FIXED)
    dataset = Made(8, lambda i: transform(broken_jpeg(i) if i == 6 else jpeg(i)))
    with pytest.raises(pinfeed.SampleError, match="sample 6"):
        load(dataset, num_workers=workers)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "PPM", "TIFF"])
def test_a_truncated_file_is_read_if_pillow_was_told_to(monkeypatch, kind):
    whole = io.BytesIO()
    Image.open(io.BytesIO(jpeg(0))).save(whole, kind)
    file = whole.getvalue()[:-900]
    with pytest.raises(pinfeed.SampleError, match="truncated"):
        defer(FIXED)(file)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    for given in (file, Image.open(io.BytesIO(file))):
        assert_same(defer(FIXED)(given), with_pillow(io.BytesIO(file)))


def test_what_pillow_cannot_or_must_not_load_is_refused_even_so(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    for file, cause in [
        (jpeg_of_many_scans(), "256 scans"),
        (b"P6 20000 20000 255\n", "max_pixels"),
        (b"P2 2 1 255\n1 x", "no number"),
    ]:
        with pytest.raises(pinfeed.SampleError, match=cause):
            defer(FIXED)(file)


@pytest.mark.parametrize(
    "image",
    [None, 3, {}, np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), torch.zeros(9, 9, 3).byte()],
)
def test_what_is_no_image_is_refused(image):
    with pytest.raises(TypeError, match="a deferred transform cannot take"):
        defer(FIXED)(image)


def test_a_transform_that_cannot_be_matched_is_refused_by_name():
    with pytest.raises(ValueError, match="Lambda"):
        defer(transforms.Compose([transforms.Lambda(abs), FIXED]))
    with pytest.raises(ValueError, match="To chain them, use Compose"):
        defer(FIXED.transforms)
    with pytest.raises(ValueError, match="record_geometry"):
        defer(vision.Transform(RANDOM, record_geometry=True))


def test_a_transform_that_can_nearly_be_matched_needs_exact_to_be_false():
    on_floats = transforms.Compose([transforms.ToTensor(), transforms.Resize((20, 30))])
    with pytest.raises(ValueError, match="exact=False"):
        defer(on_floats)
    expected = with_pillow(io.BytesIO(jpeg(0)), on_floats)
    torch.testing.assert_close(defer(on_floats, exact=False)(jpeg(0)), expected, rtol=0, atol=0.006)


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def in_folder(root, *files):
    (root / "class").mkdir()
    for number, file in enumerate(files):
        (root / "class" / f"{number}.jpg").write_bytes(file)
    return ImageFolder(root, FIXED)


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 4), np.uint8))


@pytest.mark.parametrize("kind", ["AVIF", "JPEG2000", "PCX", "QOI", "SGI", "ICO"])
def test_a_format_that_the_core_lacks_goes_to_pillow(kind, tmp_path):
    file = saved(NOISE.convert("RGB"), kind)
    assert_same(defer(FIXED)(file), with_pillow(io.BytesIO(file)))
    photos = in_folder(tmp_path, jpeg(0), file, jpeg(1))
    theirs = list(torch.utils.data.DataLoader(photos, 2))
    assert_same(list(pinfeed.DataLoader(photos, 2, native=True)), theirs)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("PNG", "u2"),
        ("TIFF", "u2"),
        ("PPM", "u2"),
        ("JPEG2000", "u2"),
        ("TIFF", "i4"),
        ("TIFF", "f4"),
    ],
)
def test_deep_grey_is_refused_in_every_form_and_not_as_damage(kind, dtype, tmp_path):
    file = saved(Image.fromarray(np.linspace(500, 4000, 64).reshape(8, 8).astype(dtype)), kind)
    photos = in_folder(tmp_path, file)
    for read in (
        lambda: defer(FIXED)(file),
        lambda: defer(FIXED)(Image.open(io.BytesIO(file))),
        lambda: list(pinfeed.DataLoader(photos, native=True)),
    ):
        with pytest.raises(pinfeed.SampleError, match="16 bits") as caught:
            read()
        assert not isinstance(caught.value, OSError)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [(mode, "PNG") for mode in ("RGB", "L", "1", "P", "LA", "RGBA")]
    + [("CMYK", "JPEG"), ("P", "GIF")],
)
def test_steps_before_a_conversion_to_rgb_see_the_files_own_mode(mode, kind):
    file = saved(NOISE.convert(mode), kind)
    late = v2.Compose([v2.Resize((20, 30)), v2.RGB(), v2.PILToTensor()])
    early = v2.Compose([v2.RGB(), v2.Resize((20, 30)), v2.PILToTensor()])
    expected = [steps(Image.open(io.BytesIO(file))) for steps in (late, early)]
    for given in (file, Image.open(io.BytesIO(file)), loaded(io.BytesIO(file)), {"bytes": file}):
        assert_same(defer([late, early])(given), expected)


def test_our_own_steps_may_stand_in_a_compose_but_need_rgb():
    blur = vision.PillowGaussianBlur(1.5)
    mixed = transforms.Compose(
        [transforms.CenterCrop(30), transforms.RandomApply([blur], 1), FIXED]
    )
    blurred = transforms.CenterCrop(30)(loaded(io.BytesIO(jpeg(0)))).filter(
        ImageFilter.GaussianBlur(1.5)
    )
    assert_same(defer(mixed)(jpeg(0)), FIXED(blurred))
    with pytest.raises(ValueError, match="mode RGBA.*to the front"):
        defer(transforms.Compose([blur, v2.RGB(), FIXED]))(saved(NOISE, "PNG"))


def test_every_kind_of_edit_takes_effect_at_the_next_call():
    resize, inner = v2.Resize([20, 30]), transforms.Compose([])
    normalize = transforms.Normalize(torch.tensor(MEAN), list(STD))
    maybe = transforms.RandomApply(torch.nn.ModuleList([transforms.RandomInvert(1)]), 0)
    steps = transforms.Compose([resize, inner, maybe, transforms.ToTensor(), normalize])
    deferred, image = defer(steps), loaded(io.BytesIO(jpeg(0)))
    for edit in (
        lambda: setattr(resize, "size", [9, 8]),
        lambda: resize.size.reverse(),
        lambda: setattr(resize, "interpolation", transforms.InterpolationMode.BICUBIC),
        lambda: inner.transforms.append(transforms.RandomVerticalFlip(1)),
        lambda: setattr(maybe, "p", 1),
        lambda: setattr(maybe.transforms[0], "p", 0),
        lambda: normalize.mean.add_(1),
        lambda: setattr(normalize, "mean", torch.zeros(3)),
        lambda: normalize.std.reverse(),
        lambda: steps.transforms.pop(),
    ):
        before = deferred(jpeg(0))
        edit()
        assert not before.equal(steps(image))
        assert_same(deferred(jpeg(0)), steps(image))
    inner.transforms.append(abs)
    for _ in range(2):
        with pytest.raises(ValueError, match="does not know builtins.abs"):
            deferred(jpeg(0))


def test_another_default_dtype_is_refused_where_it_would_show():
    steps = [
        transforms.CenterCrop(9),
        transforms.PILToTensor(),
        transforms.ConvertImageDtype(torch.float32),
    ]
    earlier, remedy = defer(FIXED), transforms.Compose(steps)
    torch.set_default_dtype(torch.float64)
    try:
        for use in (lambda: defer(FIXED), lambda: earlier(jpeg(0))):
            with pytest.raises(ValueError, match="default dtype.*float64.*PILToTensor"):
                use()
        assert_same(defer(remedy)(jpeg(0)), with_pillow(io.BytesIO(jpeg(0)), remedy))
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_path_that_only_datasets_can_open_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("cat/0.jpg", jpeg(0))
    stored = {"bytes": None, "path": f"zip://cat/0.jpg::{archive.filename}"}
    assert_same(defer(FIXED)(stored), with_pillow(io.BytesIO(jpeg(0))))


def test_importing_it_does_not_import_pytorch():
    code = "import sys; from pinfeed.vision import defer; print('torch' in sys.modules)"
    assert run_python(code) == "False\n"
