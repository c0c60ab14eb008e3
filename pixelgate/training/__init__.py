"""The two input functions, and training, evaluating and exporting a classifier."""

from typing import TYPE_CHECKING

from pixelgate.core.lazy import lazy_exports
from pixelgate.training.options import TrainOptions

if TYPE_CHECKING:
    from pixelgate.training.eval_input import eval_input_fn
    from pixelgate.training.evaluation import evaluate
    from pixelgate.training.train_input import train_input_fn
    from pixelgate.training.trainer import train

__getattr__ = lazy_exports(
    __name__,
    eval_input_fn="eval_input",
    evaluate="evaluation",
    train="trainer",
    train_input_fn="train_input",
)
__all__ = ["TrainOptions", "eval_input_fn", "evaluate", "train", "train_input_fn"]
