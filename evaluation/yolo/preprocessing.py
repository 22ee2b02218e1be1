"""Writes a training set as datasets export it for YOLO, with ignore regions erased, and downscaled for speed."""

from pathlib import Path

from PIL import Image

from scenario_gen.core.logging import track_progress
from scenario_gen.detection.ground_truth import GroundTruth, group_indices_by_image, read_masks
from scenario_gen.exporters.yolo_example import YoloObject, build_yolo_example
from scenario_gen.io.files import write_file_atomically


def write_preprocessed_dataset(data: GroundTruth, class_names: list[str], image_px: int, directory: Path) -> Path:
    """Writes `data` once into `directory`, downscaled to `image_px`, with labels that index `class_names`.

    Returns the directory of the images.
    """
    image_directory = directory / "images"
    completion_marker = directory / "finished"
    if completion_marker.exists():
        return image_directory
    image_directory.mkdir(parents=True, exist_ok=True)
    annotations = data.annotations
    class_indices = [class_names.index(name) for name in data.class_names]
    masks = read_masks(data)
    with track_progress("training images preprocessed", len(data.images)) as advance:
        for image_index, indices in enumerate(group_indices_by_image(annotations.image_index, len(data.images))):
            pixels = data.load_image(image_index)
            objects = []
            for index in indices:
                mask = masks[index]
                objects.append(
                    YoloObject(
                        class_indices[annotations.class_index[index]],
                        tuple(annotations.bbox[index].tolist()),
                        is_ignored=bool(annotations.is_crowd[index]),
                        mask=mask if mask and mask.size == pixels.shape[:2] else None,
                    )
                )
            pixels, label_text = build_yolo_example(pixels, objects)
            image = Image.fromarray(pixels)
            image.thumbnail((image_px, image_px), Image.Resampling.BILINEAR)
            image.save(image_directory / f"{image_index:07d}.jpg", quality=95)
            write_file_atomically(directory / "labels" / f"{image_index:07d}.txt", label_text)
            advance()
    completion_marker.touch()
    return image_directory
