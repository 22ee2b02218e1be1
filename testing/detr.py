"""DETR, a detector trained on real images, as an independent reference for tests and benchmarks."""

import torch
from PIL import Image
from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection

DETR_MODEL_ID = "facebook/detr-resnet-50"


def load_detr_class_names():
    """Returns DETR's class name for each COCO category id."""
    return AutoConfig.from_pretrained(DETR_MODEL_ID).id2label


@torch.inference_mode()
def run_detr(images, image_root):
    """Returns COCO results, with COCO's category ids, for the COCO `images` entries under `image_root`."""
    processor = AutoImageProcessor.from_pretrained(DETR_MODEL_ID)
    model = AutoModelForObjectDetection.from_pretrained(DETR_MODEL_ID)
    results = []
    for entry in images:
        image = Image.open(image_root / entry["file_name"]).convert("RGB")
        outputs = model(**processor(image, return_tensors="pt"))
        (detections,) = processor.post_process_object_detection(outputs, 0, [image.size[::-1]])
        columns = (detections[key].tolist() for key in ("scores", "labels", "boxes"))
        for score, category_id, (x0, y0, x1, y1) in zip(*columns, strict=True):
            bbox = [x0, y0, x1 - x0, y1 - y0]
            results.append({"image_id": entry["id"], "category_id": category_id, "bbox": bbox, "score": score})
    return results
