# The shipped `rough` weights. Its model card names the data.
seed_everything: 0
model:
  class_path: cunet_lightning.module.CUNetModule
  init_args:
    network:
      width: 32
      depth: 2
      stencil: 7
      block: gated
      differences: true
      geometry: true
      head: field
      ridges: 16
      blends: 3
      chroma: true
    loss: log
    optimizer: soap
    lr: 0.002
    weight_decay: 0.03
    schedule: linear
data:
  class_path: common.data.folder.FolderDataModule
  init_args:
    ratio: [1, 1.4, 2, 2, 2, 2, 2.5, 2.8, 3, 3, 4, 4, 4, 4, 5, 5.6, 8, 8, 12]
    eval_ratio: [2, 4, 8]
    batch_size: 8
    preparation: {views: 8}
    cropping: {count: 23040, points: 3000, reuse: 5}
    guides: {mean: 0, doubtful: 0.12, lossy: 0.3, snapped: 0.12, picked: 0.14, centroid: 0.05, subset: 0.19, even: 0.08}
    augment: {repaint: 0.25, blur: 0.6, turn: 1.0, recolor: 1.0, move: 0.12}
trainer:
  max_epochs: 8
  gradient_clip_val: 1.0
  num_sanity_val_steps: 0
