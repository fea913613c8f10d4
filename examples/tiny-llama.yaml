# A Llama small enough for a laptop learns the text of the README, a byte at a time.
# The same file serves `deepscale run` and `kubectl apply`; paths start at the current folder or at the volume.
apiVersion: deepscale.io/v1alpha1
kind: DeepScaleJob
metadata:
  name: tiny-llama
spec:
  nodes: 3
  volume: {claimName: shared}
  train:
    model:
      model_type: llama
      vocab_size: 256
      hidden_size: 96
      intermediate_size: 256
      num_hidden_layers: 3
      num_attention_heads: 4
      num_key_value_heads: 2
    data: {path: README.md, sequenceLength: 64}
    steps: 400
    globalBatchSize: 12
    microBatchSize: 4
    optimizer: {lr: 0.003, warmupSteps: 20}
    checkpoint: {everySteps: 25}
  template:
    spec:
      containers:
        - name: trainer
          resources:
            limits: {cpu: 1}
