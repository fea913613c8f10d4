"""Prints the machine's floating-point operations a second in large fp32 matrix products, as a JSON list."""

import json
import time

import torch

_SIZE = 2048

if __name__ == "__main__":
    left, right, product = torch.randn(3, _SIZE, _SIZE)
    rates = []
    for _ in range(9):
        began = time.perf_counter()
        torch.mm(left, right, out=product)
        rates.append(2 * _SIZE**3 / (time.perf_counter() - began))
    print(json.dumps(rates[2:]))
