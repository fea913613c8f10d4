"""`deepscale tokenize`. Data flows through inputs, records, answers (for chats), encoding and packing."""
