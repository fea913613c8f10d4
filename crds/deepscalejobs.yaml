apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deepscalejobs.deepscale.io
spec:
  group: deepscale.io
  scope: Namespaced
  names:
    kind: DeepScaleJob
    plural: deepscalejobs
    singular: deepscalejob
    shortNames: [dsj]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Step, type: integer, jsonPath: .status.progress.step}
        - {name: Loss, type: string, jsonPath: .status.progress.loss}
        - {name: Restarts, type: integer, jsonPath: .status.restarts}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: Trains a model across nodes, and keeps it training when one of them fails.
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.size() <= 50 && !self.metadata.name.contains('.')
              message: metadata.name must be at most 50 lower-case letters, digits and inner dashes
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              description: >-
                What to train, and on what. nodes, slots, minNodes, spareNodes, suspend, recovery and
                ttlSecondsAfterFinished may be edited at any time; template while the job is suspended. For
                any other change delete the job and apply it again: it resumes from its checkpoint.
              x-kubernetes-validations:
                - rule: has(self.nodes) != has(self.slots)
                  message: give exactly one of nodes and slots
                - rule: has(self.train) || has(self.template)
                  message: a command in the template's first container is required without spec.train
                - rule: >-
                    !has(self.train) ||
                    !(has(self.launcher) || has(self.launcherArgs) || has(self.resumeFrom) || has(self.code))
                  message: >-
                    launcher, launcherArgs, resumeFrom and code are for a program of your own, and have no effect
                    with train. Remove them
                - rule: has(self.train) || !self.?parallelism.?auto.orValue(false)
                  fieldPath: .parallelism.auto
                  message: 'needs spec.train: the planner cannot see into your own program'
                # The template may give a DeepSpeed config in a variable, which only the operator can tell.
                - rule: '!has(self.train) || has(self.train.globalBatchSize) || has(self.deepspeedConfig) || has(self.template)'
                  fieldPath: .train.globalBatchSize
                  message: is required without a deepspeedConfig
                - rule: >-
                    !self.?train.?lossScale.hasValue() ||
                    self.train.?precision.orValue(has(self.deepspeedConfig) ? 'fp16' : '') == 'fp16'
                  fieldPath: .train.lossScale
                  message: has no effect unless precision is fp16. Remove it
                - rule: >-
                    !self.?train.?zero.?offloadParameters.orValue(false) ||
                    self.train.zero.?stage.orValue(has(self.deepspeedConfig) ? 3 : 0) == 3
                  fieldPath: .train.zero.offloadParameters
                  message: needs stage 3
                - rule: '!has(self.minNodes) || !has(self.nodes) || self.minNodes <= self.nodes'
                  message: minNodes must be at most nodes
                # Where a GPU limit in the template may set slotsPerNode, only the operator knows the ranks.
                - rule: >-
                    has(self.nodes) && !has(self.slotsPerNode) && has(self.template) ||
                    (has(self.nodes) ? self.nodes * self.?slotsPerNode.orValue(1) : self.?slots.orValue(1)) %
                    (self.?parallelism.?tensor.orValue(1) * self.?parallelism.?pipeline.orValue(1) *
                    self.?parallelism.?expert.orValue(1)) == 0
                  fieldPath: .parallelism
                  message: tensor * pipeline * expert does not divide the job's ranks, nodes * slotsPerNode
                - rule: >-
                    !self.?parallelism.?context.hasValue() || has(self.nodes) && !has(self.slotsPerNode) && has(self.template) ||
                    (has(self.nodes) ? self.nodes * self.?slotsPerNode.orValue(1) : self.?slots.orValue(1)) %
                    (self.parallelism.?tensor.orValue(1) * self.parallelism.?pipeline.orValue(1) * self.parallelism.context) == 0
                  fieldPath: .parallelism
                  message: tensor * pipeline * context does not divide the job's ranks, nodes * slotsPerNode
                - rule: >-
                    !has(self.train) || !has(self.train.globalBatchSize) || self.?parallelism.?auto.orValue(false) ||
                    self.train.globalBatchSize *
                    (self.?parallelism.?tensor.orValue(1) * self.?parallelism.?pipeline.orValue(1) *
                    self.?parallelism.?context.orValue(1)) %
                    (self.train.?microBatchSize.orValue(1) *
                    (has(self.nodes) ? self.nodes * self.?slotsPerNode.orValue(1) : self.?slots.orValue(1))) == 0
                  message: >-
                    train.globalBatchSize does not divide into micro-batches on the ranks. Use a multiple of
                    microBatchSize * nodes * slotsPerNode / (tensor * pipeline * context)
                - rule: >-
                    (has(self.train) ? has(oldSelf.train) && self.train == oldSelf.train : !has(oldSelf.train)) &&
                    (has(self.parallelism) ? has(oldSelf.parallelism) && self.parallelism == oldSelf.parallelism : !has(oldSelf.parallelism)) &&
                    (has(self.volume) ? has(oldSelf.volume) && self.volume == oldSelf.volume : !has(oldSelf.volume)) &&
                    (has(self.placement) ? has(oldSelf.placement) && self.placement == oldSelf.placement : !has(oldSelf.placement)) &&
                    (has(self.outputDir) ? has(oldSelf.outputDir) && self.outputDir == oldSelf.outputDir : !has(oldSelf.outputDir)) &&
                    (has(self.hostfilePath) ? has(oldSelf.hostfilePath) && self.hostfilePath == oldSelf.hostfilePath : !has(oldSelf.hostfilePath)) &&
                    (has(self.slotsPerNode) ? has(oldSelf.slotsPerNode) && self.slotsPerNode == oldSelf.slotsPerNode : !has(oldSelf.slotsPerNode))
                  message: >-
                    train, parallelism, placement, volume, outputDir, hostfilePath and slotsPerNode cannot be edited. Delete the job and
                    apply it again; it resumes from its checkpoint
                - rule: >-
                    (has(self.launcher) ? has(oldSelf.launcher) && self.launcher == oldSelf.launcher : !has(oldSelf.launcher)) &&
                    (has(self.launcherArgs) ? has(oldSelf.launcherArgs) && self.launcherArgs == oldSelf.launcherArgs : !has(oldSelf.launcherArgs)) &&
                    (has(self.inputs) ? has(oldSelf.inputs) && self.inputs == oldSelf.inputs : !has(oldSelf.inputs)) &&
                    (has(self.deepspeedConfig) ? has(oldSelf.deepspeedConfig) && self.deepspeedConfig == oldSelf.deepspeedConfig : !has(oldSelf.deepspeedConfig)) &&
                    (has(self.resumeFrom) ? has(oldSelf.resumeFrom) && self.resumeFrom == oldSelf.resumeFrom : !has(oldSelf.resumeFrom)) &&
                    (has(self.code) ? has(oldSelf.code) && self.code == oldSelf.code : !has(oldSelf.code))
                  message: >-
                    launcher, launcherArgs, inputs, deepspeedConfig, resumeFrom and code cannot be edited. Delete the job
                    and apply it again
                - rule: >-
                    self.?suspend.orValue(false) || oldSelf.?suspend.orValue(false) ||
                    (has(self.template) ? has(oldSelf.template) && self.template == oldSelf.template : !has(oldSelf.template))
                  message: template can be edited only while the job is suspended. Set suspend first
              properties:
                nodes:
                  type: integer
                  minimum: 1
                  maximum: 100000
                  description: How many nodes train, with one pod on each. Give this or slots.
                slots:
                  type: integer
                  minimum: 1
                  maximum: 100000
                  description: >-
                    How many ranks train in all, on as many nodes as they need. Past one node it must be a
                    multiple of slotsPerNode.
                slotsPerNode:
                  type: integer
                  minimum: 1
                  maximum: 1024
                  description: Ranks on each node. Default is the training container's GPU limit, else 1.
                minNodes:
                  type: integer
                  minimum: 1
                  description: >-
                    While nodes are lacking, the job trains on the largest size down to this that its layout
                    and batch divide into, and grows back later. Default is nodes.
                spareNodes:
                  type: integer
                  minimum: 0
                  maximum: 100000
                  description: Idle pods on further nodes, ready to take over a lost rank. Default is 0.
                parallelism:
                  type: object
                  description: How the model is split. Data parallelism takes the ranks that remain.
                  x-kubernetes-validations:
                    - rule: >-
                        !self.?auto.orValue(false) ||
                        !(has(self.tensor) || has(self.pipeline) || has(self.expert) || has(self.context) || has(self.virtualStages))
                      message: give either auto or degrees
                    - rule: self.?virtualStages.orValue(1) == 1 || self.?pipeline.orValue(1) > 1
                      fieldPath: .virtualStages
                      message: needs a pipeline of 2 or more. Set that, or remove this
                  properties:
                    tensor:
                      type: integer
                      minimum: 1
                      maximum: 65536
                      description: Ranks that share each layer. Default is 1.
                    pipeline:
                      type: integer
                      minimum: 1
                      maximum: 65536
                      description: Stages that the layers are dealt to. Default is 1.
                    expert:
                      type: integer
                      minimum: 1
                      maximum: 65536
                      description: Data- and context-parallel ranks that share the experts. Default is 1.
                    context:
                      type: integer
                      minimum: 1
                      maximum: 65536
                      description: Tensor groups that share each sequence. Default is 1.
                    virtualStages:
                      type: integer
                      minimum: 1
                      maximum: 65536
                      description: Chunks of layers that each pipeline stage interleaves. Default is 1.
                    auto:
                      type: boolean
                      description: >-
                        The planner chooses the degrees, and those of microBatchSize, zero.stage and recompute that
                        train leaves out. Needs train.
                placement:
                  type: object
                  description: How nodes are chosen.
                  properties:
                    mode:
                      type: string
                      enum: [Pin, Order]
                      description: >-
                        With Pin, the default, the operator chooses the nodes. With Order another system does, and
                        the operator gives out the ranks. A queue in Kueue implies Order, and so by default do resourceClaims.
                    within:
                      type: string
                      maxLength: 317
                      description: A topology label. The job stays inside one domain of that level, or waits.
                    pipelineWeight:
                      type: number
                      minimum: 0
                      description: Bytes on a pipeline edge over bytes on a data-parallel edge. Default is derived for train, else 0.25.
                volume:
                  type: object
                  description: Storage that all ranks share. Relative paths in the job start there.
                  required: [claimName]
                  properties:
                    claimName:
                      type: string
                      minLength: 1
                      maxLength: 253
                      description: >-
                        A PersistentVolumeClaim in the job's namespace; ReadWriteMany for more than one node.
                    mountPath:
                      type: string
                      pattern: ^/.+
                      maxLength: 4096
                      description: Where it is mounted. Default is /workspace.
                outputDir:
                  type: string
                  minLength: 1
                  maxLength: 4096
                  description: >-
                    Gets checkpoints/, metrics.jsonl and model/. A checkpoint found there is resumed. It may be
                    s3://BUCKET/PREFIX. Default is runs/NAME.
                hostfilePath:
                  type: string
                  pattern: '[^/]$'
                  maxLength: 4096
                  description: >-
                    Where each pod gets the hostfile before its ranks start. Default is /etc/deepscale/hostfile.
                recovery:
                  type: object
                  description: What happens when a rank or a node fails.
                  properties:
                    maxRestarts:
                      type: integer
                      format: int32
                      minimum: 0
                      description: >-
                        How often failing ranks are started again before the job fails. Lost nodes and evictions
                        do not count, and an hour without a fault resets the count. Default is 10.
                    nodeTimeout:
                      type: string
                      pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                      maxLength: 32
                      description: >-
                        How long a node may be silent before it is replaced. Default is 5s, and 2s while a copy in
                        memory would outlast the node.
                      x-kubernetes-validations:
                        - {rule: duration(self) >= duration('1s'), message: must be 1s or more}
                    hangTimeout:
                      type: string
                      pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                      maxLength: 32
                      description: How long no rank may make a step or print before all are restarted. Default is 30m.
                      x-kubernetes-validations:
                        - {rule: duration(self) >= duration('1s'), message: must be 1s or more}
                    fatalExitCodes:
                      type: array
                      items: {type: integer, minimum: 1, maximum: 255}
                      description: Exit codes of a rank that fail the job at once. A signal is 128 plus its number.
                suspend:
                  type: boolean
                  description: While true, the job saves, gives up its pods and waits.
                ttlSecondsAfterFinished:
                  type: integer
                  format: int32
                  minimum: 0
                  description: Deletes the job, but not its output, this long after it ends. Default is to keep it.
                train:
                  type: object
                  description: What the built-in trainer does.
                  required: [model, data]
                  x-kubernetes-validations:
                    - rule: has(self.steps) != has(self.epochs)
                      fieldPath: .steps
                      message: give exactly one of steps and epochs
                  properties:
                    model:
                      x-kubernetes-preserve-unknown-fields: true
                      description: >-
                        hf://ORG/NAME, perhaps with @REVISION; a Hugging Face folder, a checkpoint or another
                        run's output folder; or, with random weights, a preset such as llama-3-8b or 70B or the
                        fields of a config.json. A folder may be an s3:// URL.
                    lora:
                      type: object
                      description: Trains low-rank adapters, and keeps the model's own weights frozen.
                      required: [rank]
                      properties:
                        rank:
                          type: integer
                          format: int32
                          minimum: 1
                          maximum: 4096
                          description: The channels between an adapter's two matrices.
                        alpha:
                          type: number
                          minimum: 0
                          exclusiveMinimum: true
                          description: An adapter's output is scaled by alpha / rank. Default is twice the rank.
                        dropout:
                          type: number
                          minimum: 0
                          maximum: 1
                          exclusiveMaximum: true
                          description: The rate of dropout on an adapter's input. Default is 0.
                        targets:
                          type: array
                          minItems: 1
                          maxItems: 4096
                          items: {type: string, minLength: 1, maxLength: 256}
                          description: >-
                            The linear layers to adapt, by the ends of their names, such as [q_proj, v_proj].
                            Default is every one but the head and the routers.
                        trainEmbeddings:
                          type: boolean
                          description: >-
                            Also trains the embedding and the head, whole. That happens anyway if the data has added
                            tokens that the model has never learned.
                    data:
                      type: object
                      description: What to train on.
                      x-kubernetes-validations:
                        - rule: has(self.path) != has(self.sources)
                          fieldPath: .path
                          message: give exactly one of path and sources
                        - rule: '!has(self.validationFraction) || !has(self.validationPath)'
                          fieldPath: .validationFraction
                          message: give only one of validationFraction and validationPath
                        - rule: '!has(self.validateEverySteps) || has(self.validationPath) || has(self.validationFraction)'
                          fieldPath: .validationPath
                          message: is required with validateEverySteps, unless there is a validationFraction
                      properties:
                        path:
                          type: string
                          minLength: 1
                          maxLength: 4096
                          description: >-
                            A file, a folder or a glob, also as an s3:// URL. The job tokenizes text, JSON, CSV,
                            Parquet and Arrow, and takes .npy, .bin and .ds as tokens. Give this or sources.
                        sources:
                          type: array
                          minItems: 1
                          maxItems: 256
                          description: A mix of several paths.
                          items:
                            type: object
                            required: [path]
                            properties:
                              path: {type: string, minLength: 1, maxLength: 4096, description: Like data.path.}
                              weight:
                                type: number
                                minimum: 0
                                exclusiveMinimum: true
                                maximum: 1000000000000000
                                description: Samples are drawn in proportion to it. Default is 1.
                        dtype:
                          type: string
                          enum: [uint8, uint16, uint32, int32, int64]
                          description: The type of the tokens in a .bin or .ds that has no header and no index.
                        chatTemplate:
                          type: string
                          minLength: 1
                          maxLength: 32768
                          description: A Jinja file, or the template itself. Default is the model's.
                        sequenceLength:
                          type: integer
                          format: int32
                          minimum: 1
                          description: >-
                            Tokens in a sample. Default is what the data was packed for, else the model's
                            context, up to 2048.
                        shuffle:
                          type: boolean
                          description: Whether each epoch is permuted by the seed. Default is true.
                        validationPath:
                          type: string
                          minLength: 1
                          maxLength: 4096
                          description: Like path, for data whose whole loss is measured now and then.
                        validationFraction:
                          type: number
                          minimum: 0
                          exclusiveMinimum: true
                          maximum: 1
                          exclusiveMaximum: true
                          description: The share of each source that is held out for that instead.
                        validateEverySteps:
                          type: integer
                          format: int32
                          minimum: 1
                          description: Steps between those measurements. Default is checkpoint.everySteps.
                    steps:
                      type: integer
                      format: int32
                      minimum: 1
                      description: How many optimizer steps to make. Give this or epochs.
                    epochs:
                      type: integer
                      format: int32
                      minimum: 1
                      description: How many passes over the data to make.
                    globalBatchSize:
                      type: integer
                      format: int32
                      minimum: 1
                      description: >-
                        Samples in a step. A multiple of microBatchSize times the data-parallel ranks. Required,
                        unless a deepspeedConfig gives it.
                    microBatchSize:
                      type: integer
                      format: int32
                      minimum: 1
                      description: Samples that a rank computes at once. Default is the planner's choice on a GPU, else 1.
                    optimizer:
                      type: object
                      description: AdamW, as in PyTorch.
                      properties:
                        lr: {type: number, minimum: 0, description: The highest learning rate. Default is 0.0003.}
                        betas:
                          type: array
                          minItems: 2
                          maxItems: 2
                          items: {type: number, minimum: 0, maximum: 1, exclusiveMaximum: true}
                          description: Decay of the two moments. Default is [0.9, 0.95].
                        eps:
                          type: number
                          minimum: 0
                          exclusiveMinimum: true
                          description: Added to the denominator. Default is 1e-8.
                        weightDecay:
                          type: number
                          minimum: 0
                          description: Decay of all tensors with more than one dimension. Default is 0.1.
                        clipNorm:
                          type: number
                          minimum: 0
                          description: The largest norm of the whole gradient; 0 turns clipping off. Default is 1.
                        schedule:
                          type: string
                          enum: [cosine, constant, linear, wsd]
                          description: >-
                            How the rate falls to minLr after the warm-up. wsd keeps it constant until the last
                            decaySteps. Default is cosine.
                        decaySteps:
                          type: integer
                          format: int32
                          minimum: 1
                          description: The last steps, over which wsd falls linearly. Default is a tenth of the run.
                        minLr: {type: number, minimum: 0, description: Where every schedule's decay ends. Default is 0.}
                        warmupSteps:
                          type: integer
                          format: int32
                          minimum: 0
                          description: Steps over which the rate rises linearly. Default is 0.
                    precision:
                      type: string
                      enum: [fp32, bf16, fp16]
                      description: >-
                        The type to compute in; master weights and gradients are kept in fp32. Default is bf16 on
                        GPUs and fp32 on CPUs.
                    lossScale:
                      type: object
                      description: The dynamic loss scale of fp16.
                      properties:
                        initial: {type: number, minimum: 1, description: Where it starts. Default is 65536.}
                        growth: {type: number, minimum: 1, description: Its factor when it grows. Default is 2.}
                        backoff:
                          type: number
                          minimum: 0
                          exclusiveMinimum: true
                          maximum: 1
                          exclusiveMaximum: true
                          description: Its factor after an overflow. Default is 0.5.
                        interval:
                          type: integer
                          format: int32
                          minimum: 1
                          description: Steps without an overflow before it grows. Default is 2000.
                    zero:
                      type: object
                      description: Shards the model's state over the data-parallel ranks, and offloads it.
                      properties:
                        stage:
                          type: integer
                          minimum: 0
                          maximum: 3
                          description: >-
                            1 shards the optimizer's state, 2 the gradients too, 3 the parameters too. Default is 0.
                        offloadOptimizer:
                          type: boolean
                          description: Keeps the optimizer's state on the host, and updates there.
                        offloadParameters:
                          type: boolean
                          description: Keeps the parameters on the host between their uses.
                    recompute:
                      type: boolean
                      description: Makes each layer's activations again in the backward pass, instead of keeping them.
                    checkpoint:
                      type: object
                      description: When the state is saved. The last step always is.
                      properties:
                        everySteps:
                          type: integer
                          format: int32
                          minimum: 1
                          description: Steps between checkpoints. Default is 100.
                        keep:
                          type: integer
                          format: int32
                          minimum: 1
                          description: How many of the newest checkpoints stay. Default is 3.
                        keepBest:
                          type: boolean
                          description: Also keeps the checkpoint with the lowest validation loss, and exports that one.
                        memory:
                          type: string
                          enum: [auto, always, never]
                          description: >-
                            Whether each step's state is copied to the memory of two agents, from which a restart
                            goes on. With auto, the default, it is if that fits the pods' memory.
                    exportDtype:
                      type: string
                      enum: [fp32, bf16, fp16]
                      description: The type of the exported model. Default is the one that it came in, or else fp32.
                    seed:
                      type: integer
                      format: int64
                      minimum: 0
                      description: Decides the initial weights, the shuffle and dropout. Default is 0.
                    resume:
                      type: string
                      enum: [auto, force]
                      description: >-
                        With auto, the default, a checkpoint from other data, batch size, optimizer or seed fails
                        the job. With force it is resumed.
                template:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  description: >-
                    An ordinary pod template. Its first container trains. With train it needs no image or command;
                    without, its command and args are your program. Give resources, tolerations, selectors and
                    sidecars here.
                launcher:
                  type: string
                  enum: [torch, node, deepspeed, accelerate, mpi]
                  description: >-
                    How your program is started. torch, the default, runs the command once for each slot, and node
                    once on each node, as for torchrun. The others put that launcher around it, with no ssh.
                launcherArgs:
                  type: array
                  maxItems: 256
                  items: {type: string, maxLength: 4096}
                  description: More flags for deepspeed, accelerate launch or mpirun.
                inputs:
                  type: object
                  maxProperties: 256
                  description: Typed values by name, which the command and deepspeedConfig take as {inputs.NAME}.
                  additionalProperties:
                    type: object
                    required: [type, value]
                    properties:
                      type:
                        type: string
                        enum: [integer, number, boolean, string, path]
                        description: A relative path is made absolute, from the volume.
                      value:
                        x-kubernetes-preserve-unknown-fields: true
                        description: Of that type. deepscale's --input NAME=VALUE replaces it.
                      description: {type: string, maxLength: 4096, description: What it is for.}
                deepspeedConfig:
                  type: object
                  description: >-
                    A DeepSpeed config, whose path your program gets as {deepspeedConfig}, or from which the built-in
                    trainer takes its settings. Give one of path, configMap and inline, or the variable
                    DEEPSPEED_CONFIG_JSON in the template.
                  x-kubernetes-validations:
                    - rule: '!(has(self.path) && has(self.configMap))'
                      message: give only one of path, configMap and inline
                  properties:
                    path:
                      type: string
                      minLength: 1
                      maxLength: 4096
                      description: A file in the program's working folder, or else on the volume.
                    configMap:
                      type: object
                      required: [name]
                      description: A ConfigMap in the job's namespace.
                      properties:
                        name: {type: string, minLength: 1, maxLength: 253, description: Its name.}
                        key: {type: string, minLength: 1, maxLength: 253, description: Default is its only key.}
                    inline:
                      x-kubernetes-preserve-unknown-fields: true
                      description: The config itself, as a mapping or as text.
                    overrides:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      description: Values to change, by dotted paths such as optimizer.params.lr.
                resumeFrom:
                  type: object
                  required: [glob, args]
                  description: Tells your program which of its checkpoints to resume from, the same on every rank.
                  properties:
                    glob:
                      type: string
                      minLength: 1
                      maxLength: 4096
                      description: Its checkpoints in outputDir, such as checkpoint-*. The highest number is the newest.
                    completeWhen:
                      type: string
                      minLength: 1
                      maxLength: 4096
                      description: A file that is written last in each, such as trainer_state.json.
                    args:
                      type: array
                      minItems: 1
                      maxItems: 256
                      items: {type: string, maxLength: 4096}
                      description: Added to the command once a complete one exists. {checkpoint} is its path.
                code:
                  type: object
                  required: [configMap]
                  description: >-
                    Scripts that come with the job, as from deepscale submit --code. They are copied to code/ in
                    outputDir, and the program runs there.
                  properties:
                    configMap: {type: string, minLength: 1, maxLength: 253, description: The ConfigMap that has them.}
                    items:
                      type: array
                      maxItems: 4096
                      description: Where its keys go, as in a pod's configMap volume. Default is a file for each.
                      items:
                        type: object
                        required: [key, path]
                        properties:
                          key: {type: string, maxLength: 253, description: A key of the ConfigMap.}
                          path: {type: string, maxLength: 1024, description: The file's relative path.}
                          mode: {type: integer, minimum: 0, maximum: 511, description: Its permissions.}
            status:
              type: object
              description: What the operator last saw and decided.
              properties:
                phase:
                  type: string
                  description: Pending, Starting, Running, Recovering, Suspended, Succeeded or Failed.
                message: {type: string, description: 'Why the job waits or failed, for a person.'}
                attempt: {type: integer, description: 'Counts from 1, and rises whenever the ranks start again.'}
                restarts: {type: integer, description: The restarts that count against recovery.maxRestarts.}
                nodes: {type: integer, description: How many nodes are training now.}
                spares: {type: integer, description: How many idle pods are ready to take a rank.}
                startTime: {type: string, format: date-time, description: When the first attempt started.}
                goodput:
                  type: string
                  description: The share of the time since startTime that went into steps that were kept.
                members:
                  type: string
                  description: A hash of the UIDs of the attempt's pods in rank order; absent between attempts.
                finishedNodes:
                  type: array
                  description: >-
                    The node ranks whose ranks have all exited with 0 in this attempt. The job no longer needs
                    their pods.
                  items: {type: integer}
                claims:
                  type: object
                  description: What the operator found in the template's ResourceClaims.
                  properties:
                    gpus: {type: integer, description: For each node.}
                    basis: {type: string, description: A hash of the claims that it looked at.}
                defaultQueue:
                  type: string
                  description: The LocalQueue into which Kueue has put a job that names none.
                deactivatedGroup:
                  type: string
                  description: The last Workload for whose deactivation the job was suspended.
                outputUrl:
                  type: string
                  description: Where its output is, if that is a bucket.
                podGeneration:
                  type: integer
                  description: Rises whenever pods are given up, so that their replacements get new names.
                stopping:
                  type: object
                  description: Present while the ranks save, so that the next attempt loses no step.
                  properties:
                    cause: {type: string, description: 'Evicted, BadNode, SlowNode or Resized.'}
                    node: {type: string, description: 'The node that is to go, if there is one.'}
                    message: {type: string, description: 'The cause, for a person.'}
                    deadline: {type: string, format: date-time, description: 'When they are killed, saved or not.'}
                bans:
                  type: array
                  description: The latest ten nodes that the job was moved off.
                  items:
                    type: object
                    properties:
                      node: {type: string, description: The node.}
                      cause: {type: string, description: BadNode or SlowNode.}
                      rank: {type: integer, description: The node rank that it had.}
                      cleared:
                        type: boolean
                        description: >-
                          Its replacement did no better, so the program is at fault: the node may be used, and
                          no more are replaced for this cause.
                progress:
                  type: object
                  description: The latest step, at most ten seconds old.
                  properties:
                    step: {type: integer, description: The step.}
                    steps: {type: integer, description: How many there will be.}
                    loss: {type: string, description: 'The step''s loss, rounded.'}
                    tokensPerSecond: {type: integer, description: The step's speed over all ranks.}
                    checkpointStep: {type: integer, description: The step of the newest checkpoint.}
                    time: {type: string, format: date-time, description: When this was written.}
                    attempt: {type: integer, description: The attempt that made the step.}
                    resumedStep: {type: integer, description: The step that this attempt started from.}
                    milliseconds: {type: integer, description: The time that went into this attempt's steps.}
                    earlierMilliseconds: {type: integer, description: That of earlier attempts' steps that were kept.}
                placement:
                  type: object
                  description: How well the attempt's nodes suit its layout.
                  properties:
                    cost: {type: string, description: 'Switch tiers that its edges climb, weighted by their bytes.'}
                    worstTier: {type: integer, description: The most tiers above the leaf that any edge climbs.}
                    nodes: {type: integer, description: How many nodes it has or had.}
                plan:
                  type: object
                  description: What the planner found and chose for a job with `train`.
                  properties:
                    basis: {type: string, description: A hash of the size and the template that it is for.}
                    hardware: {type: string, description: What it took the nodes to be. Absent if unknown.}
                    choice:
                      type: object
                      description: What parallelism.auto stands for. It holds through recoveries and resizes.
                      properties:
                        tensor: {type: integer, description: As in spec.parallelism.}
                        pipeline: {type: integer, description: As in spec.parallelism.}
                        expert: {type: integer, description: As in spec.parallelism.}
                        context: {type: integer, description: As in spec.parallelism.}
                        virtualStages: {type: integer, description: As in spec.parallelism.}
                        microBatchSize: {type: integer, description: As in spec.train.}
                        zeroStage: {type: integer, description: As spec.train.zero.stage.}
                        recompute: {type: boolean, description: As in spec.train.}
                    memoryBytes: {type: string, description: The predicted peak on the fullest rank.}
                    minNodes: {type: integer, description: The fewest nodes that hold the model states.}
                    pipelineWeight: {type: string, description: Used unless spec.placement gives one.}
                    flopsPerToken: {type: string, description: What MFU counts for a token.}
                    peakFlopsPerNode: {type: string, description: Of the GPUs that its ranks use.}
                    warning: {type: string, description: 'Why it may run out of memory, or was not checked.'}
                    refusal: {type: string, description: Why an edit of its size or template cannot work.}
                    model: {type: string, description: 'The config of a model on the volume, as JSON.'}
                    sequenceLength: {type: integer, description: What the data there gives.}
                recoveries:
                  type: array
                  description: The latest ten faults, oldest first.
                  items:
                    type: object
                    properties:
                      cause: {type: string, description: 'RankFailed, Hang, NodeLost, Evicted, BadNode, SlowNode or Resized.'}
                      node: {type: string, description: 'The node to blame, if there is one.'}
                      time: {type: string, format: date-time, description: 'Of the last step before it, or else when it showed.'}
                      step: {type: integer, description: The last step before it.}
                      seconds: {type: string, description: 'From then until the next step, as in metrics.jsonl.'}
                      lostSteps: {type: integer, description: Steps that had to be made again.}
                      source: {type: string, description: 'Where the state came from: memory, checkpoint or start.'}
                memoryCopy:
                  type: object
                  description: Whether the attempt copies each step to its agents' memory.
                  properties:
                    enabled: {type: boolean, description: Whether it does.}
                    reason: {type: string, description: 'Why, for a person.'}
                wrongResults:
                  type: array
                  description: The latest ten steps that hardware computed wrongly, and that were right when run again.
                  items:
                    type: object
                    properties:
                      step: {type: integer, description: The step.}
                      node: {type: string, description: 'Where the difference started, if one node stood out.'}
                recoveryCounts:
                  type: object
                  description: How many recoveries of each cause there have been in all.
                  additionalProperties: {type: integer}
                conditions:
                  type: array
                  description: Running, Suspended, Succeeded and Failed, for kubectl wait.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, description: What the condition is about.}
                      status: {type: string, description: True or False.}
                      reason: {type: string, description: 'The cause, in one word.'}
                      message: {type: string, description: 'The cause, for a person.'}
                      lastTransitionTime: {type: string, format: date-time, description: When status changed.}
