# Our best settings for GPUs, for a corpus of about a hundred million words. Give corpus=PATH.
# The block, the embeddings, the optimiser, the schedules and the masks are what won on validation at
# `small`'s size or below. The rates and the regularisation are scaled from there, and have not been
# tuned at this size.
device: cuda
workers: 1
cpus_per_worker: 2

train:
  epochs: 10
  optimizer: muon
  learning_rate: 2e-3
  warmup: 0.02
  weight_decay: 0.1
  validate_every: 2000
  checkpoint_every: 10000
  checkpoint_minutes: 10
  log_every: 100

transformer_xl:
  layers: 12
  width: 768
  heads: 12
  feed_forward: 3072
  activation: squared_relu
  attention_gate: true
  last_layer_embedding: true  # such a corpus has far more text for each token than small's
  segment: 128
  memory: 64
  dropout: 0.05
  train:
    batch_size: 256
    optimizer: normuon
    morph_embeddings: true
    embedding_boost: 0.5
    embedding_decay: 2

bert:
  layers: 12
  width: 768
  heads: 12
  feed_forward: 3072
  dropout: 0
  mask_rate: 0.4
  mask_only: true
  train: {batch_size: 256, learning_rate: 1e-3, morph_embeddings: true, embedding_boost: 4, hold: 0.3}

lstm:  # with models=lstm; the paper's shape
  width: 500
  hidden: 1500
  dropout: 0.05
  train: {batch_size: 1024, embedding_boost: 1}
