# The generator of `point2color_narrow` under the loss and optimizer of CU-Net's `default`, with no critic.
seed_everything: 0
model:
  class_path: common.training.regression.RegressionModule
  init_args:
    network:
      class_path: point2color_lightning.generator.PointNet2
      init_args:
        levels:
          - {keep: 0.25, radius: 1.5, neighbors: 16, widths: [32, 32], relief: 8}
          - {keep: 0.25, radius: 4, neighbors: 16, widths: [48, 64], relief: 4}
          - {keep: 0.25, radius: 10, neighbors: 24, widths: [64, 96]}
        summary: []
        decoder: [[96], [64], [32]]
        head: [32]
        dropout: 0
    loss: log
    optimizer: soap
    lr: 0.002
    weight_decay: 0.03
    schedule: linear
data:
  class_path: common.data.folder.FolderDataModule
  init_args:
    ratio: 4
    batch_size: 4
    cropping: {count: 3072, reuse: 2}
trainer:
  max_epochs: 8
  gradient_clip_val: 1.0
  num_sanity_val_steps: 0
