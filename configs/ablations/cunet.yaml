# From the paper's CU-Net to `default`, a change at a time; then `default` at other sizes.
title: CU-Net's ablations
budget: 4_000_000
seeds: [0, 1, 2]
ratios: [4]
data:
  objects:
    label: Objects
    set:
      data.preparation.views: 4
      data.guides: {mean: 1, holed: 0, lossy: 0, picked: 0, centroid: 0, subset: 0}
      data.cropping.reuse: 2
      data.batch_size: 1
  8i: {label: MPEG 8i, kind: MPEG8iDataModule, trained_on: objects}
methods:
  Nearest: nearest
  Linear: linear
  The paper's:
    config: default
    set: &paper
      model.network.width: 64
      model.network.depth: 4
      model.network.stencil: 27
      model.network.block: paper
      model.network.differences: false
      model.network.geometry: false
      model.network.head: mlp
      model.network.blends: 0
      model.network.centered: false
      model.loss: mse
      model.optimizer: adam
      model.lr: 0.001
      model.weight_decay: 0.0001
      model.schedule: step
      data.augment: {repaint: 0, blur: 0, turn: 0, recolor: 0}
  with augmentation:
    config: default
    set: &augmented {<<: *paper, data.augment: {repaint: 0.25, blur: 0.6, turn: 1, recolor: 1}}
  and the log loss: {config: default, set: &log {<<: *augmented, model.loss: log}}
  and the linear schedule: {config: default, set: &linear {<<: *log, model.schedule: linear}}
  and SOAP: {config: default, set: &soap {<<: *linear, model.optimizer: soap, model.lr: 0.002, model.weight_decay: 0.03}}
  and centering: {config: default, set: &centered {<<: *soap, model.network.centered: true}}
  and geometry: {config: default, set: &geometry {<<: *centered, model.network.geometry: true}}
  and differences: {config: default, set: &differences {<<: *geometry, model.network.differences: true}}
  and the field head: {config: default, set: &field {<<: *differences, model.network.head: field}}
  and blends: {config: default, set: &blends {<<: *field, model.network.blends: 2}}
  and plain blocks: {config: default, set: &plain {<<: *blends, model.network.block: plain}}
  and 7 offsets: {config: default, set: {<<: *plain, model.network.stencil: 7}}
  default (width 16, depth 1): {config: default}
  default, width 32: {config: default, set: {model.network.width: 32}}
  default, width 64: {config: default, set: {model.network.width: 64}}
  default, depth 2: {config: default, set: {model.network.depth: 2}}
  default, depth 4: {config: default, set: {model.network.depth: 4}}
  default, gated blocks: {config: default, set: {model.network.block: gated}}
tables:
  PSNR: {show: psnr}
  Latency: {show: latency, data: [8i]}
  Training: {show: training, data: [objects]}
