"""An ordinary script on transformers' Trainer."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, HfArgumentParser, Trainer, TrainingArguments

(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2))
samples = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(32, (256, 8))]
Trainer(model, arguments, train_dataset=samples).train(
    resume_from_checkpoint=arguments.resume_from_checkpoint
)
