from .comparison import train as train
from .detector_evaluation import score as score
from .quality.report import image_quality as image_quality
