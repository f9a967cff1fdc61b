# `small` without the changes under "What each change gains" in docs/benchmarks.md: the baseline
# of the benchmarks, and what `small` meant in 9679e5e. Give corpus=PATH.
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
  dropout: 0  # at six epochs, weight decay does the job better
  train:
    steps: 4700
    batch_size: 48
    learning_rate: 7e-3
    embedding_boost: 1
    warmup: 0.03
    weight_decay: 0.4
    candidates: 2048

bert:
  layers: 3
  width: 192
  feed_forward: 768
  dropout: 0
  mask_rate: 0.4  # more targets for the same pass through the layers
  train:
    steps: 2200
    batch_size: 24
    learning_rate: 1.5e-3
    embedding_boost: 4
    warmup: 0.05
    hold: 0.3
    weight_decay: 0.1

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
