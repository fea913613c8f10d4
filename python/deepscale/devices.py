from typing import Any

import torch

from . import _C


def get_device_info() -> dict[str, Any]:
    """Describes what training would use on this machine: its GPUs, or else its CPU."""
    backend, devices = _C.devices()
    return {
        "backend": backend,
        "cuda_available": torch.cuda.is_available(),
        "cuda_device_count": torch.cuda.device_count(),
        "devices": [
            {"device": device, "name": name, "memory_gb": size / 1e9} for device, name, size in devices
        ],
        "torch_version": str(torch.__version__),
    }
