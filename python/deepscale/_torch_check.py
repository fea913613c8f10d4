"""Refuses another PyTorch than the one compiled against, which would end in a missing symbol or a crash."""

import torch

from ._build import CUDA_VERSION, TORCH_VERSION

if torch.__version__.partition("+")[0] != TORCH_VERSION:
    raise ImportError(
        f"deepscale was built for torch {TORCH_VERSION}, and this is torch {torch.__version__}: "
        f"pip install torch=={TORCH_VERSION}, or install deepscale again from its source"
    )
if CUDA_VERSION and CUDA_VERSION.partition(".")[0] != (torch.version.cuda or "").partition(".")[0]:
    raise ImportError(
        f"deepscale was built for CUDA {CUDA_VERSION}, and this is torch {torch.__version__}: "
        "install deepscale again from its source"
    )
