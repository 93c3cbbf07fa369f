import pytest

import pinfeed
from pinfeed import FileList, vision


@pytest.fixture
def folders(tmp_path):
    for name in "a/ibex", "a/oryx", "b/oryx", "c/okapi":
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "x.ppm").write_bytes(b"P6 1 1 255 abc")
    return tmp_path


def images(files, **options):
    return vision.ImageFolder(files, vision.eval_transform(4), **options)


def test_a_folder_that_lacks_a_class_needs_the_other_folders_classes(folders):
    train = FileList.scan_classes(folders / "a")
    with pytest.raises(pinfeed.Error, match=r'"oryx" would have the label 0(?s:.*) classes set to'):
        FileList.scan_classes(folders / "b")
    held_out = images(folders / "b", classes=train.classes)
    joined = pinfeed.concatenate([images(train), held_out])
    assert next(iter(pinfeed.Loader(joined, 3, num_workers=0)))["label"].tolist() == [0, 1, 1]


def test_folders_that_give_one_label_to_different_classes_are_not_joined(folders):
    with pytest.raises(pinfeed.Error, match="number their classes differently"):
        pinfeed.concatenate([images(folders / "a"), images(folders / "c")])


def test_an_error_names_options_as_python_has_them(folders):
    with pytest.raises(pinfeed.Error, match=r"\(FileList\.scan_flat\)"):
        FileList.scan_classes(folders / "a/ibex")
    (folders / "list.csv").write_bytes("a.jpg,é".encode("cp1252"))
    with pytest.raises(pinfeed.Error, match="Set encoding,"):
        FileList.read_list(folders / "list.csv")
    assert FileList.read_list(folders / "list.csv", encoding="cp1252").classes == ["é"]
