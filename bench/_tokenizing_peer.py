"""Usage: _tokenizing_peer.py FILE MODEL CORES CACHE. Prints the seconds that datasets.map takes.

It only tokenizes, in batches: it neither finds the targets nor packs.
"""

import sys
import time
from typing import Any


def main(file: str, model: str, cores: str, cache: str) -> None:
    sys.modules["torch"] = None  # type: ignore[assignment] # neither side pays for importing it
    import datasets
    from transformers import AutoTokenizer

    datasets.disable_progress_bars()
    tokenizer: Any = AutoTokenizer.from_pretrained(model)
    del sys.modules["torch"]  # which datasets would take for imported

    def tokenize(batch: Any) -> Any:
        if "text" in batch:
            return {"input_ids": tokenizer(batch["text"], return_attention_mask=False)["input_ids"]}
        return {"input_ids": tokenizer.apply_chat_template(batch["messages"], return_dict=False)}

    data = datasets.Dataset.from_json(file, cache_dir=cache)
    began = time.monotonic()
    data.map(
        tokenize,
        batched=True,
        num_proc=int(cores) if cores != "1" else None,
        remove_columns=data.column_names,
    )
    print(time.monotonic() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
