"""What transformers and PyTorch make of a job, in fp32 on the CPU."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers

from gpu_kit.processes import Fault, Json, read_metrics

# Far below eps, an update is proportional to its gradient. Adam would otherwise hide one that counts twice.
OPTIMIZER: Json = {
    "lr": 0.03,
    "betas": [0.5, 0.9],
    "eps": 1,
    "weightDecay": 0,
    "clipNorm": 0,
    "schedule": "constant",
}
# Relative, for the loss, the gradient's norm and each tensor's update.
TOLERANCES = {"fp32": (1e-4, 1e-3, 5e-3), "fp16": (2e-3, 2e-2, 0.1), "bf16": (1e-2, 5e-2, 0.25)}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load(folder: Path) -> torch.nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, experts_implementation="eager"
    )


def weights_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().clone() for name, tensor in model.named_parameters()}


def save_random_model(config: Json, folder: Path) -> None:
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**config))
    for vector in (each for each in model.parameters() if each.dim() == 1):
        vector.data.add_(torch.randn_like(vector), alpha=0.1)  # they start as all ones or all zeros
    model.save_pretrained(folder)


@dataclass
class Reference:
    start: dict[str, torch.Tensor]
    end: dict[str, torch.Tensor]
    steps: list[tuple[float, float]]

    @classmethod
    def of(cls, train: Json) -> "Reference":
        model = load(train["model"])
        start, steps, length = weights_of(model), [], train["data"]["sequenceLength"]
        adam = torch.optim.Adam(model.parameters(), OPTIMIZER["lr"], OPTIMIZER["betas"], OPTIMIZER["eps"])
        samples = torch.tensor(np.load(train["data"]["path"]), dtype=torch.long).unfold(0, length + 1, length)
        for rows in samples.split(train["globalBatchSize"])[: train["steps"]]:
            logits = model(rows[:, :-1], use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.mT, rows[:, 1:])
            loss.backward()
            steps.append((loss.item(), torch.nn.utils.clip_grad_norm_(model.parameters(), torch.inf).item()))
            adam.step()
            adam.zero_grad()
        return cls(start, weights_of(model), steps)

    def compare(self, output: Path, precision: str) -> None:
        for_loss, for_norm, for_update = TOLERANCES[precision]
        lines = read_metrics(output)
        if len(lines) != len(self.steps):
            raise Fault(f"it made {len(lines)} steps of {len(self.steps)}")
        for line, (loss, norm) in zip(lines, self.steps, strict=True):
            for key, wanted, tolerance in (("loss", loss, for_loss), ("gradNorm", norm, for_norm)):
                if line[key] is None or not abs(line[key] - wanted) <= tolerance * wanted:
                    raise Fault(f"step {line['step']}: {key} is {line[key]}, and in transformers {wanted}")
        updates = {name: (self.end[name] - self.start[name]).norm() for name in self.end}
        # The keys' bias, for one, has no gradient but its rounding.
        least = 0.01 * max(updates.values())
        for name, found in weights_of(load(output / "model")).items():
            error = (found - self.end[name]).norm() / max(updates[name], least)
            if not error <= for_update:
                raise Fault(f"the update of {name} is off by {error:.1%}")
