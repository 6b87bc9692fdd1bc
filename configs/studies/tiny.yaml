# A first study, on generated pebbles: it needs no data, and a minute or two.
title: A tiny study
budget: 300_000
seeds: [0, 1]
ratios: [2, 8, none]
data:
  pebbles: {kind: GeneratedDataModule, set: {data.augment: {repaint: 0, blur: 0, turn: 1, recolor: 0}}}
methods:
  Nearest: nearest
  Linear: linear
  CU-Net: {config: default, set: {data.batch_size: 1, data.cropping.points: 1000, model.lr: 0.005}}
  PointNet++: {config: pointnet2_narrow, set: {data.batch_size: 1, model.lr: 0.005}}
