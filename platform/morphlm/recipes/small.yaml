# About a million words on a laptop, in about 25 minutes. Give corpus=PATH.
workers: [1, 2]

train:
  validate_every: 200

transformer_xl:
  layers: 3
  width: 192
  feed_forward: 512
  dropout: 0  # less than an epoch does not overfit
  train: {steps: 600, rows: 32, learning_rate: 3e-3, embedding_boost: 1}

bert:
  layers: 3
  width: 192
  feed_forward: 512
  dropout: 0
  mask_rate: 0.3  # twice the targets for the same pass through the layers
  train: {steps: 1000, rows: 16, learning_rate: 5e-4, embedding_boost: 8}
