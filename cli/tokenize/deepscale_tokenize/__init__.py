"""`deepscale tokenize`, and the trainer's helper for its data and for the hub (requests).

Data flows through files, inputs, records, answers (for chats), encoding, batches, packing and output.
"""
