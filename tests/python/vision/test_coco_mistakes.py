"""COCO files whose objects would be lost or misplaced without a word."""

import pytest
from test_coco_exports import BOX, FLIP, IMAGE, first_batch, opened, with_points, write

import pinfeed


def test_a_panoptic_file_is_refused_and_not_read_as_empty(tmp_path):
    with pytest.raises(pinfeed.Error, match="panoptic"):
        opened(write(tmp_path, [{"image_id": 1, "segments_info": [BOX]}]))


def test_boxes_in_fractions_of_the_image_are_refused(tmp_path):
    fractions = [BOX | {"bbox": [0.1, 0.2, 0.9, 0.5]}] * 2
    with pytest.raises(pinfeed.Error, match="Give them in pixels"):
        opened(write(tmp_path, fractions))
    assert first_batch(opened(write(tmp_path, [*fractions, BOX])))["labels"].tolist() == [[1]]


def test_a_box_of_empty_cells_is_dropped_and_counted(tmp_path):
    assert opened(write(tmp_path, [BOX, BOX | {"bbox": [""] * 4}])).dropped_objects == 1


def test_a_url_names_its_file_without_percent_signs(tmp_path):
    images = [IMAGE | {"file_name": "http://127.0.0.1/upload/a%20b.jpg"}]
    assert opened(write(tmp_path, images=images, files=["a b.jpg"])).files.path(0).name == "a b.jpg"


@pytest.mark.parametrize(
    "pair", ["Auge_links Auge_rechts", "ojo_izq ojo_der", "左眼 右眼", "lefteye rigtheye"]
)
def test_sides_that_cannot_be_paired_refuse_a_flip(pair, tmp_path):
    with pytest.raises(pinfeed.Error, match="flip_indices"):
        opened(with_points(tmp_path, ["nose", *pair.split()]), FLIP)
