"""The wheel of ./dev wheel, or the one that $PINFEED_TEST_WHEEL names."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT, run

pytestmark = pytest.mark.slow
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
CUOBJDUMP = shutil.which("cuobjdump") or ROOT / "build/wheel-tools/env/bin/cuobjdump"
DEBIAN_STORE = "etc/ssl/certs/ca-certificates.crt"

EXACT_BATCHES = """
import glob, sys, numpy as np, pinfeed, pinfeed.vision as pv
from PIL import Image

kind, place = sys.argv[1:]
photos = getattr(pv, kind)(place, pv.Transform([pv.Resize((40, 56))], "uint8", "nhwc"))
batches = [
    {name: np.array(np.from_dlpack(batch[name])) for name in ("image", "label")}
    for batch in pinfeed.Loader(photos, 10, num_workers=2, device="cpu")
]
files = sorted(glob.glob("/work/photos/*/*"))
pillow = [Image.open(file).convert("RGB").resize((56, 40), Image.BILINEAR) for file in files]
np.testing.assert_array_equal(np.concatenate([b["image"] for b in batches]), np.stack(pillow))
labels = ["abc".index(file.split("/")[-2]) for file in files]
assert np.concatenate([b["label"] for b in batches]).tolist() == labels
print(len(files), "exact")
"""

BESIDE_TORCH = """
import importlib, sys
for name in sys.argv[2:]:
    importlib.import_module(name)
import pinfeed, pytest, torch, torchvision
from torchvision.transforms import v2

assert sys.argv[1] in pinfeed.__file__
steps = v2.Compose([v2.Resize((40, 56)), v2.PILToTensor()])
photos = torchvision.datasets.ImageFolder("photos", steps)
ours = list(pinfeed.DataLoader(photos, 8, num_workers=2, native=True))
torch.testing.assert_close(ours, list(torch.utils.data.DataLoader(photos, 8)), rtol=0, atol=0)
assert torchvision.io.decode_image(photos.samples[-1][0]).shape[0] == 3
with pytest.raises(pinfeed.Error, match="missing"):
    pinfeed.vision.ImageFolder("missing", pinfeed.vision.eval_transform())
with pytest.raises(RuntimeError, match="size of tensor"):
    torch.ones(2) + torch.ones(3)
"""


@pytest.fixture(scope="module")
def wheel():
    if "PINFEED_TEST_WHEEL" in os.environ:
        return Path(os.environ["PINFEED_TEST_WHEEL"]).resolve()
    return Path(run(ROOT / "dev", "wheel", env=CLEAN, timeout=7200).strip())


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, wheel)
    return folder


@pytest.fixture(scope="module")
def files(photos, tmp_path_factory):
    """The photos, one of them in each further format with a library, and a shard of them all."""
    folder = tmp_path_factory.mktemp("files")
    shutil.copytree(photos, folder / "photos")
    with Image.open(photos / "a/0.png") as image:
        image.save(folder / "photos/a/more.webp")
        image.save(folder / "photos/b/more.tiff", compression="tiff_adobe_deflate")
        image.save(folder / "photos/c/more.gif")
    with tarfile.open(folder / "photos.tar", "w") as shard:
        for number, path in enumerate(sorted(folder.glob("photos/*/*"))):
            (folder / "label").write_text(str("abc".index(path.parent.name)))
            shard.add(path, f"{number:03}.jpg")
            shard.add(folder / "label", f"{number:03}.cls")
    return folder


class Debian:
    """A root file system, in which commands run with nothing of this machine's environment."""

    def __init__(self, root):
        self.root = root

    def command(self, *words, **variables):
        mounts = (
            'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"'
        )
        variables = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", **variables}
        settings = [f"{name}={value}" for name, value in variables.items()]
        return ["unshare", "--mount", "sh", "-c", mounts, self.root, "env", "-i", *settings, *words]

    def run(self, *words, **variables):
        return run(*self.command(*words, **variables))

    def install(self, wheel, version):
        """Makes a Python from conda-forge with the wheel, and returns its folder of programs."""
        prefix = f"/opt/python{version}"
        place = ["-p", f"{self.root}{prefix}", "--relocate-prefix", prefix, "--always-copy"]
        packages = ["-c", "conda-forge", f"python={version}", "pip"]
        run("micromamba", "create", "-y", *place, *packages, timeout=900)
        target = ["--python-version", version, "--platform", "manylinux_2_28_x86_64"]
        target += ["--platform", "manylinux2014_x86_64", "--only-binary=:all:"]
        download = ["download", *target, "-d", self.root / "work/wheels", wheel, "pillow==12.3.0"]
        run(sys.executable, "-m", "pip", *download, timeout=900)
        pip = [f"{prefix}/bin/python", "-m", "pip", "install", "--no-index", "-f", "/work/wheels"]
        start = time.monotonic()
        self.run(*pip, "pinfeed")
        print(
            f"\nWith NumPy, on Python {version}, it installs in {time.monotonic() - start:.1f} s."
        )
        self.run(*pip, "pillow")
        return f"{prefix}/bin"


@pytest.fixture(scope="module")
def debian(files, tmp_path_factory):
    if os.geteuid() != 0 or not (shutil.which("debootstrap") and shutil.which("micromamba")):
        pytest.fail("needs root, debootstrap and micromamba")
    root = tmp_path_factory.mktemp("debian11")
    flags = ["--variant=minbase", "--include=ca-certificates"]
    run("unshare", "--mount", "debootstrap", *flags, "bullseye", root, timeout=1800)
    shutil.copytree(files / "photos", root / "work/photos")
    (root / "work/exact.py").write_text(EXACT_BATCHES)
    assert (root / "etc/debian_version").read_text().startswith("11")
    assert not [*root.glob("usr/bin/*gcc*"), *root.glob("usr/bin/cc")]
    yield Debian(root)
    shutil.rmtree(root)


@pytest.fixture(scope="module", params=["3.10", "3.14"])
def programs(request, debian, wheel, pytestconfig):
    with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        return debian.install(wheel, request.param)


@pytest.fixture
def nginx(files, tmp_path):
    servers = runpy.run_path(ROOT / "tests/remote/servers.py")
    with servers["Nginx"](files, tmp_path) as server:
        yield server


def test_it_is_one_small_wheel_with_its_sources_and_licences(wheel):
    assert wheel.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    assert wheel.stat().st_size < 25_000_000
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        notices = b"".join(archive.read(name) for name in names if "/licenses/bundled/" in name)
        (metadata,) = (archive.read(name).decode() for name in names if name.endswith("/METADATA"))
    package = ROOT / "python"
    patterns = ("*.py", "*.pyi", "*.cpp", "py.typed")
    sources = [path for pattern in patterns for path in (package / "pinfeed").rglob(pattern)]
    assert {str(path.relative_to(package)) for path in sources} <= names
    licensed = {name.split("/")[3] for name in names if "/licenses/bundled/" in name}
    assert {"libcurl", "openssl", "libjpeg-turbo", "tbb", "nanobind", "libstdcxx"} <= licensed
    assert b"Arseny Kapoulkine" in notices and b"Duane Merrill" in notices
    held = {name.partition("/licenses/")[2] for name in names if not name.endswith("/")} - {""}
    assert set(re.findall("^License-File: (.*)", metadata, re.M)) == held
    assert "libhwy" in licensed and not any("libhwy" in name for name in names if ".so" in name)


def test_it_has_machine_code_from_turing_to_blackwell(installed):
    assert Path(CUOBJDUMP).exists(), "needs cuobjdump in PATH, or the tools of ./dev wheel"
    for binary in (installed / "pinfeed/_bin/pinfeed", *installed.glob("pinfeed/_core.*.so")):
        kinds = set(re.findall(r"sm_(\d+)", run(CUOBJDUMP, "--list-elf", binary)))
        assert kinds == {"75", "80", "90", "100", "120"}


@pytest.mark.parametrize("order", [1, -1], ids=["pinfeed first", "pinfeed last"])
def test_its_libraries_and_those_of_pytorch_and_pillow_leave_each_other_alone(
    installed, photos, tmp_path, order
):
    shutil.copytree(photos, tmp_path / "photos")
    imports = ["pinfeed", "ssl", "PIL._webp", "PIL.Image", "torch", "torchvision"][::order]
    variables = {
        "PYTHONPATH": installed,
        "LD_DEBUG": "bindings",
        "LD_DEBUG_OUTPUT": tmp_path / "ld",
    }
    run(
        sys.executable, "-c", BESIDE_TORCH, installed, *imports, env=CLEAN | variables, cwd=tmp_path
    )

    def is_ours(path):
        return path.startswith(str(installed))

    partners = set()
    for log in tmp_path.glob("ld.*"):
        for user, giver in re.findall(r"binding file (\S+) \[0\] to (\S+)", log.read_text()):
            assert is_ours(user) or not is_ours(giver), f"{user} uses {giver}"
            if is_ours(user) and not is_ours(giver):
                partners.add(Path(giver).name)
        log.unlink()
    system = r"(ld-linux|libpython|python|lib(c|m|z|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so)"
    assert "libc.so.6" in partners
    assert [name for name in partners if not re.match(system, name)] == []


def test_on_debian_11_a_folder_gives_pillows_pixels(debian, programs):
    job = [f"{programs}/python", "/work/exact.py", "ImageFolder", "/work/photos"]
    assert debian.run(*job) == "27 exact\n"


def test_on_debian_11_the_command_runs_without_a_driver(debian, programs):
    flags = ["--transform", "eval", "--device", "cpu", "--batch-size", 27, "--out", "/work/dump"]
    debian.run(f"{programs}/pinfeed", "dump", "/work/photos", *flags)
    assert np.load(debian.root / "work/dump/image.npy").shape == (27, 3, 224, 224)
    shutil.rmtree(debian.root / "work/dump")


def test_on_debian_11_https_trusts_what_the_host_trusts(debian, programs, nginx):
    job = [f"{programs}/python", "/work/exact.py", "ImageShards", f"{nginx.tls_url}/photos.tar"]

    def is_trusted(**variables):
        shutil.rmtree(debian.root / "root/.cache", ignore_errors=True)
        done = subprocess.run(debian.command(*job, **variables), capture_output=True, text=True)
        assert done.stdout == "27 exact\n" or "SSL_CERT_FILE" in done.stderr, done.stderr
        return done.returncode == 0

    added = debian.root / "usr/local/share/ca-certificates/test.crt"
    added.unlink(missing_ok=True)
    debian.run("update-ca-certificates", "--fresh")
    assert not is_trusted()
    (debian.root / "work/own").mkdir(exist_ok=True)
    shutil.copy(nginx.certificate, debian.root / "work/own/test.pem")
    debian.run("openssl", "rehash", "/work/own")
    assert is_trusted(SSL_CERT_FILE="/work/own/test.pem")
    assert is_trusted(CURL_CA_BUNDLE="/work/own/test.pem")
    assert is_trusted(SSL_CERT_DIR="/work/own")

    shutil.copy(nginx.certificate, added)
    debian.run("update-ca-certificates", "--fresh")
    assert is_trusted()

    store = debian.root / DEBIAN_STORE
    for name in (
        "etc/pki/tls/certs/ca-bundle.crt",
        "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    ):
        (debian.root / name).parent.mkdir(parents=True, exist_ok=True)
        store = store.rename(debian.root / name)
        assert is_trusted()

    store.rename(debian.root / DEBIAN_STORE)
