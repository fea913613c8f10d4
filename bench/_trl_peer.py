"""Usage: python _trl_peer.py RANK SETTINGS

Trains an adapter for ./model on ./train.jsonl with TRL. SETTINGS are the fields of an SFTConfig, as JSON.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from datasets import load_dataset
from peft import LoraConfig
from transformers import TrainerCallback
from trl import SFTConfig, SFTTrainer


class Stopwatch(TrainerCallback):  # type: ignore[misc]
    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds.append(time.perf_counter() - self.began)


def main(rank: int, settings: dict[str, Any]) -> None:
    stopwatch = Stopwatch()
    config = SFTConfig(
        **settings,
        num_train_epochs=1,
        use_cpu=True,
        bf16=False,
        model_init_kwargs={"dtype": "float32"},
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = SFTTrainer(
        "model",
        config,
        train_dataset=load_dataset("json", data_files="train.jsonl", split="train"),
        peft_config=LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
        ),
        callbacks=[stopwatch],
    )
    trainer.train()
    trainer.save_model()
    Path(config.output_dir, "seconds.json").write_text(json.dumps(stopwatch.seconds))


if __name__ == "__main__":
    main(int(sys.argv[1]), json.loads(sys.argv[2]))
