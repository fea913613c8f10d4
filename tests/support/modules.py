"""Modules for the Python package to train, and plain PyTorch's results for them."""

import copy
import os

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import deepscale

RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
TOKENS, LENGTH, WIDTH, ROWS = 24, 6, 16, 8
# With a larger epsilon, rounding does not decide the sign of an update whose gradient is near zero.
ADAMW = {"lr": 0.01, "eps": 1e-4, "weight_decay": 0.1}


class Encoder(nn.Module):
    """Has a tied head, a frozen parameter, a scalar, and a mask that reaches each layer by keyword."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH), requires_grad=False)
        self.gain = nn.Parameter(torch.tensor(0.3))
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, dropout, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 4)
        self.head = nn.Linear(WIDTH, TOKENS, bias=False)
        self.head.weight = self.embedding.weight
        for each in self.encoder.parameters():
            each.data += 0.05 * torch.randn_like(each)

    def forward(self, tokens):
        is_padding = (torch.arange(LENGTH) > 2) & (tokens[:, :1] % 2 == 0)
        hidden = self.encoder(self.embedding(tokens) + self.positions, src_key_padding_mask=is_padding)
        return self.head(hidden) * self.gain


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)
        self.router = nn.Linear(WIDTH, 2)
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, pair, *, scale):
        hidden = pair[0] + scale * self.linear(pair[0]).tanh()
        self.balance = self.router(hidden).square().mean()  # made after the output, and no part of it
        self.calls = self.calls + 1
        return hidden, pair[1]


class Wayward(nn.Module):
    """`route` gives a sample's layers. One parameter is unused, and another is read outside its layer."""

    def __init__(self, route, reentrant=None):
        super().__init__()
        self.route, self.reentrant = route, reentrant
        self.embedding = nn.Embedding(TOKENS, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(4))
        self.idle = nn.Linear(3, 3)
        self.head = nn.Linear(WIDTH, TOKENS)

    def call(self, index, hidden):
        return self.layers[index]((hidden, "kept"), scale=0.5)[0], self.layers[index].balance

    def forward(self, tokens, labels):
        losses = []
        for row, wanted in zip(tokens, labels, strict=True):
            hidden, extra = self.embedding(row), 0
            for index in self.route(int(row[0])):
                if self.reentrant is None:
                    hidden, balance = self.call(index, hidden)
                else:
                    hidden, balance = checkpoint(self.call, index, hidden, use_reentrant=self.reentrant)
                extra = extra + balance
            hidden = hidden @ self.layers[1].linear.weight.T
            losses.append(nn.functional.cross_entropy(self.head(hidden), wanted) + extra)
        return torch.stack(losses).mean()


def language_model(family, **fields):
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 4, "num_attention_heads": 4}
    tokens = {"vocab_size": TOKENS, "pad_token_id": None, "bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(family, num_key_value_heads=2, **sizes | tokens | fields)
    return transformers.AutoModelForCausalLM.from_config(config)


def with_adapters(model):
    import peft

    return peft.get_peft_model(
        model, peft.LoraConfig(task_type="CAUSAL_LM", r=4, target_modules="all-linear")
    )


def made(make, seed=0):
    torch.manual_seed(seed)
    return make()


def batch_of(step, ignores=True):
    """Tokens and labels. Rows have different numbers of targets, and one has none."""
    generator = torch.Generator().manual_seed(step)
    tokens, labels = torch.randint(TOKENS, (2, ROWS, LENGTH), generator=generator)
    if ignores:
        labels[torch.rand(labels.shape, generator=generator) < 0.3] = -100
        labels[1] = -100
    return tokens, labels


def plain_loss(model, tokens, labels):
    if isinstance(model, Encoder):
        return nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten())
    return model(tokens, labels) if isinstance(model, Wayward) else model(tokens, labels=labels).loss


def train_plainly(model, steps, clip=0.5):
    """Returns a trained copy, and each step's loss and gradient norm."""
    model = copy.deepcopy(model)
    optimizer, figures = torch.optim.AdamW(model.parameters(), **ADAMW), []
    for step in range(steps):
        loss = plain_loss(model, *batch_of(step, not isinstance(model, Wayward)))
        loss.backward()
        figures += [loss.item(), nn.utils.clip_grad_norm_(model.parameters(), clip).item()]
        optimizer.step()
        optimizer.zero_grad()
    return model, figures


def trainer_for(model, stage=0, stages=1, shards=1, offload=False, **settings):
    deepscale.ZeroOptimizer(model, stage)
    deepscale.PipelineParallel(model, stages)
    deepscale.ModelSharding(model, num_shards=shards)
    deepscale.MemoryOptimizer(model, offload, offload and stage == 3)
    defaults = {"global_batch_size": ROWS, "optimizer": deepscale.AdamW(**ADAMW, max_grad_norm=0.5)}
    trainer = deepscale.DistributedTrainer(model, **defaults | settings)
    trainer.setup_distributed_training()
    return trainer


def own_rows(trainer, step):
    batch = batch_of(step, not isinstance(trainer.model, Wayward))
    return [each.chunk(trainer.data_ranks)[trainer.data_rank] for each in batch]


def train(trainer, until):
    figures = []
    for step in range(trainer.step, until):
        figures += [trainer.train_step(*own_rows(trainer, step)), trainer.get_training_stats()["grad_norm"]]
    return figures


def assert_same_weights(trainer, model, tolerance=2e-5):
    """Buffers count calls, of which a rank sees only its own."""
    ours, wanted = trainer.state_dict(), model.state_dict()
    assert list(ours) == list(wanted)
    for name in filter(lambda name: not name.endswith("calls"), wanted):
        torch.testing.assert_close(
            ours[name], wanted[name], rtol=0, atol=tolerance, msg=lambda m, n=name: f"{n}: {m}"
        )
