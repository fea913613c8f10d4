"""DeepScale's runtime for your own PyTorch model: ZeRO, offload, pipelines, tensor parallelism, checkpoints
that resume in any layout, and recovery under the operator.

A constructor describes, and a `setup_*` call acts. Objects made for the same model combine into one layout.
"""

from . import _torch_check  # noqa: F401, I001 (before anything loads the compiled module)
from ._build import VERSION as __version__
from .devices import get_device_info
from .errors import Error, PeerLost, RankFailed, UsageError
from .memory import MemoryOptimizer, ZeroOptimizer
from .parallel import ModelParallel, ModelSharding, ParallelModel, PipelineParallel
from .plan import BuiltinModel
from .settings import AdamW, GradientScaling
from .trainers import DistributedTrainer, LLMTrainer

__all__ = [
    "AdamW",
    "BuiltinModel",
    "DistributedTrainer",
    "Error",
    "GradientScaling",
    "LLMTrainer",
    "MemoryOptimizer",
    "ModelParallel",
    "ModelSharding",
    "ParallelModel",
    "PeerLost",
    "PipelineParallel",
    "RankFailed",
    "UsageError",
    "ZeroOptimizer",
    "__version__",
    "get_device_info",
]
