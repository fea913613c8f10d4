"""Lays a 70B model out on 2,048 GPUs. It allocates nothing, so a laptop will do."""

import deepscale

trainer = deepscale.LLMTrainer(
    model_size="70B", num_gpus=2048, sequence_length=4096, batch_size_per_gpu=1, gradient_checkpointing=True
)
size = trainer.get_model_size_info()
print(f"parameters: {size['total_parameters']}")
print(f"samples in a step: {trainer.effective_batch_size}")
print(f"GB of state on a GPU, unsplit: {size['device_gb']:.1f}")

pipeline = deepscale.PipelineParallel(trainer.model, num_stages=64, micro_batch_size=1)
deepscale.ModelSharding(trainer.model, sharding_strategy="tensor_parallel", num_shards=8)
zero = deepscale.ZeroOptimizer(trainer.model, stage=2)
print(f"copies of the model: {trainer.data_ranks}")
print(f"pipeline efficiency: {pipeline.get_pipeline_efficiency():.3f}")
print(f"GB of state on a GPU: {zero.get_zero_stats()['device_gb']:.2f}")

memory = deepscale.MemoryOptimizer(trainer.model, offload_optimizer=True)
print(f"GB that offloading would save: {memory.calculate_memory_savings():.2f}")
