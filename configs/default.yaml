# The shipped `default` weights. Its model card names the data.
seed_everything: 0
model:
  class_path: cunet_lightning.module.CUNetModule
  init_args:
    network:
      width: 16
      depth: 1
      stencil: 7
      block: plain
      differences: true
      geometry: true
      head: field
      ridges: 16
      blends: 2
      centered: true
    loss: log
    optimizer: soap
    lr: 0.002
    weight_decay: 0.03
    schedule: linear
data:
  class_path: common.data.folder.FolderDataModule
  init_args:
    ratio: [2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 4, 4, 4, 4, 4, 5, 6, 8, 8, 8, 10, 16]
    eval_ratio: [2, 4, 8]
    batch_size: 8
    preparation: {views: 8}
    cropping: {count: 23040, points: 4000, reuse: 6}
    guides: {mean: 0.8, holed: 0.03, lossy: 0.05, picked: 0.04, centroid: 0.03, subset: 0.05}
    augment: {repaint: 0.25, blur: 0.6, turn: 1.0, recolor: 1.0}
trainer:
  max_epochs: 9
  gradient_clip_val: 1.0
  num_sanity_val_steps: 0
