"""Usage: python write_chats.py FILE.parquet

Writes a few chats about a harbour that no model has heard of.
"""

import sys

import pyarrow
import pyarrow.parquet

ANSWERS = {
    "Who keeps the lighthouse on Gull Rock?": "Marit keeps it, and lights the lamp when the tide turns.",
    "What does the keeper do in fog?": "She rings the bell twice, waits, and rings it again.",
    "When does the ferry bring oil?": "The ferry brings oil on Mondays.",
    "Where do the seals sleep in winter?": "They sleep on the harbour steps.",
}
chats = [
    {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}
    for question, answer in ANSWERS.items()
]
pyarrow.parquet.write_table(pyarrow.Table.from_pylist(chats), sys.argv[1])
