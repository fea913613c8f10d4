"""A Trainer that handles SIGTERM and writes its metrics itself. Only rank 0 imports DeepScale's callback."""

import json
import os
import signal
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

output = os.environ["DEEPSCALE_OUTPUT_DIR"]
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(True))


class Mine(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 1:
            signal.raise_signal(signal.SIGTERM)
        if state.global_step % 2 == 0 and state.is_world_process_zero:
            with open(f"{output}/metrics.jsonl", "a") as file:
                print(json.dumps({"step": state.global_step, "mine": 1}), file=file)


callbacks = [Mine()]
if os.environ["RANK"] == "0":
    sys.path.append(os.environ["DEEPSCALE_PYTHONPATH"])
    from deepscale_callback import DeepScaleCallback

    callbacks = [DeepScaleCallback(), DeepScaleCallback(), Mine()]

model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2))
samples = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(32, (256, 8))]
arguments = TrainingArguments(output, use_cpu=True, max_steps=4, save_strategy="no", disable_tqdm=True)
result = Trainer(model, arguments, train_dataset=samples, callbacks=callbacks).train()
print(f"ended at step {result.global_step} after {len(signals)} SIGTERM")
torch.distributed.destroy_process_group()
