# About a million words on a CPU. Give corpus=PATH. On two cores that have bfloat16, each
# Transformer-XL takes about 20 minutes and each BERT under 10.
workers: 1
cpus_per_worker: 2  # one worker with two threads is faster than two that exchange gradients

train:
  optimizer: muon
  validate_every: 500
  checkpoint_every: 250

transformer_xl:
  layers: 3
  width: 256
  feed_forward: 768
  activation: squared_relu
  attention_gate: true
  dropout: 0  # at six epochs, weight decay does the job better
  train:
    steps: 4200
    optimizer: normuon
    batch_size: 48
    learning_rate: 7e-3
    morph_embeddings: true
    embedding_boost: 0.5  # four parts of each vector move at this rate
    embedding_decay: 2  # so that it decays as fast as the layers
    warmup: 0.03
    weight_decay: 0.4
    candidates: 2048
  +m:  # its vocabulary is half the size, so this gives it about as many parameters as +m+
    last_layer_embedding: true

bert:
  layers: 3
  width: 192
  feed_forward: 768
  dropout: 0
  mask_rate: 0.4  # more targets for the same pass through the layers
  mask_only: true
  train:
    steps: 3100
    batch_size: 24
    learning_rate: 1.5e-3
    morph_embeddings: true
    embedding_boost: 4
    warmup: 0.05
    hold: 0.3
    weight_decay: 0.1
    candidates: 2048

lstm:  # with models=lstm
  width: 192
  hidden: 384
  highway_layers: 2
  dropout: 0
  train:
    steps: 3000
    batch_size: 96
    learning_rate: 1e-2
    embedding_boost: 1
    warmup: 0.03
    weight_decay: 0.1
    candidates: 2048
