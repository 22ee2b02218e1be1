import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import scenario_gen
from scenario_gen import InputError
from testing.helpers import read_dataset_files, run_cli
from testing.image_imports import (
    RED_BOX,
    SIZE_PX,
    detect_red_box,
    find_red_box,
    index_image_records,
    make_pixels,
    run_import,
    write_coco,
    write_images,
    write_rig,
)


def write_video(path, frame_count):
    path.parent.mkdir(exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, SIZE_PX)
    for index in range(frame_count):
        writer.write(make_pixels(15 * index)[..., ::-1].copy())
    writer.release()


def list_frames(dataset):
    return sorted([image_record.source_file_name for image_record in record.pictures] for record in dataset)


def test_jpeg_bytes_and_original_names_are_kept(tmp_path):
    source = write_images(tmp_path / "source", "Straße 1.JPG", "Straße-1.JPG", "day/2.png", ".cache/3.png")
    dataset = run_import(tmp_path)
    image_records = index_image_records(dataset)
    assert set(image_records) == {"Straße 1.JPG", "Straße-1.JPG", "day/2.png"}
    assert dataset.read_file(image_records["Straße 1.JPG"].file) == (source / "Straße 1.JPG").read_bytes()
    assert find_red_box(dataset.image(image_records["day/2.png"])) == RED_BOX
    assert scenario_gen.check(dataset.root) == []


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_match_an_image_with_exif_orientation_in_pillow_and_opencv(tmp_path, orientation):
    inverse_methods = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
    inverse_methods |= {6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}
    image = Image.fromarray(make_pixels())
    if orientation > 1:
        image = image.transpose(Image.Transpose[inverse_methods[orientation]])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / "1.jpg", exif=exif, subsampling=0)
    dataset = run_import(tmp_path, "1.jpg", labels=write_coco(tmp_path / "coco.json", {"1.jpg": [{}]}))
    (image_record,) = dataset[0].pictures
    opencv_image = cv2.imread(str(dataset.resolve_path(image_record.file)))[..., ::-1]
    assert find_red_box(dataset.image(image_record)) == find_red_box(opencv_image) == list(image_record.labels[0].bbox)


def test_exif_rotation_is_dropped_if_the_calibration_is_for_the_stored_pixels(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(make_pixels()).save(tmp_path / "1.jpg", exif=exif, subsampling=0)
    dataset = run_import(tmp_path, "1.jpg")
    assert find_red_box(cv2.imread(str(dataset.resolve_path(dataset[0].pictures[0].file)))[..., ::-1]) == RED_BOX
    rotated_labels = write_coco(tmp_path / "coco.json", {"1.jpg": [{}]}, size_px=SIZE_PX[::-1])
    with pytest.raises(InputError, match="its labels are for 64 × 96 px"):
        run_import(tmp_path, "1.jpg", "other", labels=rotated_labels)


def test_lens_is_scaled_to_the_image(tmp_path):
    write_images(tmp_path / "source", "1.jpg")
    lens = run_import(tmp_path, calibration=write_rig(tmp_path / "rig.yaml", size_px=(960, 640)))[0].pictures[0].lens
    assert (lens["size_px"], lens["focal_px"]) == ([96, 64], pytest.approx([48, 48]))


def test_unusable_images_are_counted_and_retried(tmp_path):
    source = write_images(tmp_path / "source", "1.jpg", "2.jpg")
    content = (source / "2.jpg").read_bytes()
    (source / "2.jpg").write_bytes(content[:-200])
    Image.new("RGB", (64, 64)).save(source / "3.jpg")
    dataset = run_import(tmp_path)
    assert (len(dataset), [entry["frames"] for entry in dataset.manifest["skipped"].values()]) == (1, [1, 1])
    (source / "2.jpg").write_bytes(content)
    assert len(run_import(tmp_path)) == 2


def test_rig_images_are_grouped_into_frames_with_unique_instances(tmp_path):
    names = ["front/9.jpg", "rear/9.jpg", "front/10.jpg", "rear/10.jpg"]
    write_images(tmp_path / "source", *names)
    rig = write_rig(tmp_path / "rig.yaml", ["front", "rear"])
    dataset = run_import(tmp_path, calibration=rig, labels=write_coco(tmp_path / "c.json", dict.fromkeys(names, [{}])))
    assert list_frames(dataset) == [names[2:], names[:2]]
    assert [image_record.labels[0].instance for image_record in dataset[0].pictures] == [1, 2]


def test_cameras_that_dropped_different_frames_are_refused(tmp_path):
    write_images(tmp_path / "source", "front/1.jpg", "front/2.jpg", "rear/2.jpg", "rear/3.jpg")
    with pytest.raises(InputError, match="must have the same frames"):
        run_import(tmp_path, calibration=write_rig(tmp_path / "rig.yaml", ["front", "rear"]))


def test_video_frames_have_their_pixels_times_and_labels(tmp_path):
    write_video(tmp_path / "drive.mp4", 10)
    labels = write_coco(tmp_path / "coco.json", {"frame_000004.PNG": [{}]})
    dataset = run_import(tmp_path, "drive.mp4", every=4, labels=labels)
    assert list_frames(dataset) == [[f"drive/frame_00000{index}.jpg"] for index in (0, 4, 8)]
    assert [record.time_s for record in dataset] == pytest.approx([0, 0.4, 0.8])
    assert [len(record.pictures[0].labels) for record in dataset] == [0, 1, 0]
    images = [dataset.image(record.pictures[0]) for record in dataset]
    assert [image[50:, 60:].mean() for image in images] == pytest.approx([0, 60, 120], abs=6)
    assert find_red_box(images[0]) == pytest.approx(RED_BOX, abs=1)


def test_videos_of_a_rig_are_synchronized(tmp_path):
    for name in ("front", "rear"):
        write_video(tmp_path / f"source/{name}.mp4", 3)
    dataset = run_import(tmp_path, calibration=write_rig(tmp_path / "rig.yaml", ["front", "rear"]), frames="2")
    assert list_frames(dataset) == [["front/frame_000002.jpg", "rear/frame_000002.jpg"]]


def test_each_recording_has_one_split(tmp_path):
    write_images(tmp_path / "source", *(f"drive{drive}/{frame}.png" for drive in range(20) for frame in range(2)))
    records = list(run_import(tmp_path))
    entries = {(record.pictures[0].source_file_name.split("/")[0], record.scene, record.split) for record in records}
    assert len(entries) == len({record.scene for record in records}) == 20
    assert {record.split for record in records} == {"train", "val"}


def test_scene_length_cuts_a_recording(tmp_path):
    write_images(tmp_path / "source", *(f"{frame}.png" for frame in range(5)))
    dataset = run_import(tmp_path, scene_length=2, split="test")
    assert [(record.scene[-1], record.split) for record in dataset] == [(index, "test") for index in "00112"]


def test_resumed_import_equals_an_uninterrupted_one(tmp_path):
    write_video(tmp_path / "drive.mp4", 4)
    run_import(tmp_path, "drive.mp4", frames="1-2")
    resumed = run_import(tmp_path, "drive.mp4")
    assert [timing["samples"] for timing in resumed.manifest["timings"]] == [2, 2]
    assert read_dataset_files(resumed.root) == read_dataset_files(run_import(tmp_path, "drive.mp4", "fresh").root)


def test_changed_labels_are_refused_without_modifying_the_dataset(tmp_path):
    write_images(tmp_path / "source", "1.jpg")
    dataset = run_import(tmp_path, labels=write_coco(tmp_path / "coco.json", {"1.jpg": [{}]}))
    with pytest.raises(InputError, match="1 samples, such as 1-.* were imported with another"):
        run_import(tmp_path, labels=write_coco(tmp_path / "coco.json", {"1.jpg": []}))
    assert scenario_gen.check(dataset.root) == []


@pytest.mark.parametrize(("dtype", "value"), [(np.uint8, 255), (np.uint8, 1), (np.uint16, 1), (bool, True)])
def test_ground_mask_is_stored_at_the_size_of_its_image(tmp_path, dtype, value):
    source = write_images(tmp_path / "source", "images/1.jpg", "images/2.jpg")
    (source / "masks").mkdir()
    mask = np.zeros((32, 48), dtype)
    mask[20:] = value
    Image.fromarray(mask).save(source / "masks/1.png")
    dataset = run_import(tmp_path, ground_masks=source / "masks")
    first, second = (record.pictures[0] for record in dataset)
    assert np.array_equal(dataset.read_layer(first, "ground"), 255 * (np.indices((64, 96))[0] >= 40))
    assert second.layers == {}
    assert scenario_gen.check(dataset.root) == []


def test_class_map_is_refused_as_a_ground_mask(tmp_path, real_data_directory):
    image_path = min((real_data_directory / "comma10k/images").iterdir())
    with Image.open(image_path) as image:
        rig = write_rig(tmp_path / "rig.yaml", size_px=image.size)
    with pytest.raises(InputError, match="white on free ground"):
        run_import(tmp_path, image_path, calibration=rig, ground_masks=real_data_directory / "comma10k/masks")


def test_detections_become_model_labelled_labels_and_ignore_regions(tmp_path):
    source = write_images(tmp_path / "source", "1.png")
    (source / "2.png").write_bytes(b"")
    (record,) = run_import(tmp_path, detector=detect_red_box)
    assert record.label_source == "model-labelled by detect_red_box"
    assert record.caption == "street, with 1 car"
    assert record.pictures[0].labels_complete
    assert [(label.class_name, label.bbox, label.score, label.ignore) for label in record.pictures[0].labels] == [
        ("car", tuple(RED_BOX), 0.95, None),
        ("person", (80, 40, 16, 10), 0.3, "unsure"),
    ]


def test_unknown_detector_class_makes_labels_incomplete_until_it_is_mapped(tmp_path):
    def detect_forklift(image):
        return [{"bbox": RED_BOX, "score": 0.9, "category_name": "forklift"}]

    write_images(tmp_path / "source", "1.png")
    assert not run_import(tmp_path, detector=detect_forklift)[0].pictures[0].labels_complete
    (image_record,) = run_import(tmp_path, output="b", detector=detect_forklift, classes="forklift=truck")[0].pictures
    assert (image_record.labels_complete, image_record.labels[0].class_name) == (True, "truck")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "a.json", "detector": "a:b"}, "not both"),
        ({"incomplete_labels": True}, "needs labels"),
        ({"split": "../x"}, "split must be"),
        ({"source": "missing"}, "no such file"),
        ({"source": "broken.mp4"}, "cannot be read as a video"),
        ({"output": "source/out"}, "only reads"),
    ],
)
def test_invalid_arguments_write_nothing(tmp_path, options, message):
    write_images(tmp_path / "source", "1.png")
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    with pytest.raises(InputError, match=message):
        run_import(tmp_path, **options)
    assert not list(tmp_path.rglob("out"))


def test_real_surround_rig_is_one_frame(tmp_path, real_data_directory):
    directory = real_data_directory / "woodscape"
    (record,) = run_import(tmp_path, directory, calibration=directory)
    assert [image_record.camera for image_record in record.pictures] == ["FV", "MVL", "MVR", "RV"]


def test_real_frames_have_their_own_calibrations(tmp_path, real_data_directory):
    directory = real_data_directory / "woodscape_front"
    (tmp_path / "source").mkdir()
    for name in ("00000_FV.jpg", "00301_FV.jpg"):
        shutil.copy(directory / "images" / name, tmp_path / "source")
    dataset = run_import(tmp_path, calibration=directory / "calibration", labels=directory / "moving_objects.json")
    assert len(dataset) == 2
    for name, image_record in index_image_records(dataset).items():
        calibration = json.loads((directory / "calibration" / name).with_suffix(".json").read_text())
        assert np.array(image_record.camera_to_ego)[:3, 3] == pytest.approx(calibration["extrinsic"]["translation"])
        assert image_record.labels


@pytest.mark.integration
def test_ray_writes_the_same_dataset(tmp_path, ray_cluster):
    write_video(tmp_path / "drive.mp4", 3)
    datasets = [
        run_import(tmp_path, "drive.mp4", name, executor=name, detector="testing.image_imports:detect_red_box")
        for name in ("ray", "local")
    ]
    assert read_dataset_files(datasets[0].root) == read_dataset_files(datasets[1].root)


@pytest.mark.integration
def test_command_reports_incomplete_labels(tmp_path):
    source = write_images(tmp_path / "source", "1.jpg")
    labels = write_coco(tmp_path / "coco.json", {"1.jpg": [{}]})
    arguments = ["--calibration", write_rig(tmp_path / "rig.yaml"), "--labels", labels, "--incomplete-labels"]
    result = run_cli("import", "images", source, *arguments, "-o", tmp_path / "out", "--executor", "local")
    assert "1 images have incomplete labels" in result.stdout, result.stderr
