"""Encodes a panorama's three files: the JPEG, the mask of outpainted pixels, and the labels."""

import json

import numpy as np
from pycocotools import mask as coco_mask

from scenario_gen.core.labels import Mask
from scenario_gen.immersive.frames import MultiViewFrame
from scenario_gen.immersive.stitch import Panorama
from scenario_gen.io.images import encode_image

PANORAMA_SUFFIXES = {"panorama": ".jpg", "invented": ".mask.png", "panorama_labels": ".labels.json"}
GPANO_NAMESPACE = "http://ns.google.com/photos/1.0/panorama/"


def encode_panorama_files(panorama: Panorama, frame: MultiViewFrame) -> dict[str, bytes]:
    """Returns the files of `panorama` by the keys of PANORAMA_SUFFIXES. Only a `frame` with a record has labels."""
    files = {
        "panorama": encode_image(panorama.image, "JPEG", quality=92, xmp=format_xmp(*panorama.camera.lens.size_px)),
        "invented": encode_image(~panorama.observed_mask * np.uint8(255), "PNG", compress_level=3),
    }
    if frame.record:
        position_m = panorama.camera.ego_from_camera[:3, 3].tolist()
        document = {"position_m": position_m, "labels": _build_label_entries(panorama, frame)}
        files["panorama_labels"] = json.dumps(document).encode()
    return files


def format_xmp(width: int, height: int) -> bytes:
    """Returns the Photo Sphere XMP packet of a panorama of `width` x `height` pixels."""
    fields = {
        "ProjectionType": "equirectangular",
        "UsePanoramaViewer": "True",
        "PoseHeadingDegrees": 0,
        "FullPanoWidthPixels": width,
        "CroppedAreaImageWidthPixels": width,
        "CroppedAreaLeftPixels": 0,
        "FullPanoHeightPixels": height,
        "CroppedAreaImageHeightPixels": height,
        "CroppedAreaTopPixels": 0,
    }
    attributes = " ".join(f'GPano:{name}="{value}"' for name, value in fields.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" xmlns:GPano="{GPANO_NAMESPACE}" {attributes}/></rdf:RDF></x:xmpmeta>'
    ).encode()


def _build_label_entries(panorama: Panorama, frame: MultiViewFrame) -> list[dict[str, object]]:
    labels = [label for camera_image in frame.camera_images for label in camera_image.labels]
    # Scored labels sort last and take priority: an object is an ignore region only if it is one in every camera.
    labels_by_instance_id = {label.instance: label for label in sorted(labels, key=lambda label: label.ignore is None)}
    rows, columns = np.nonzero(panorama.instance_ids)
    pixel_instance_ids = panorama.instance_ids[rows, columns]
    entries: list[dict[str, object]] = []
    for instance_id, label in sorted(labels_by_instance_id.items()):
        is_instance = pixel_instance_ids == instance_id
        if not is_instance.any():
            continue
        mask = Mask.from_pixels(rows[is_instance], columns[is_instance], *panorama.observed_mask.shape).to_coco()
        entries.append(
            {
                "class_name": label.class_name,
                "instance": instance_id,
                "actor": label.actor,
                "ignore": label.ignore,
                "bbox": coco_mask.toBbox(mask).tolist(),
                "center_m": label.box_3d.center_m if label.box_3d else None,
                **({"segmentation": mask} if label.mask else {"segmentation": None, "box_region": mask}),
            }
        )
    return entries
