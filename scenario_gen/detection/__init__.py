"""Ground truth, detector results and class maps. The command lines import this module, so it imports nothing."""

MIN_SCORE = 0.25  # the default operating point; mAP uses detections of every score
