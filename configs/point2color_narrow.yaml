# Point2color with both critics and all four losses, narrowed to learn on a CPU. It reads any folder of colored LiDAR.
seed_everything: 0
model:
  class_path: point2color_lightning.module.Point2ColorModule
  init_args:
    generator:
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
    point_critic:
      weight: 0.3
      levels:
        - {keep: 0.25, radius: 1.5, neighbors: 16, widths: [16, 32]}
        - {keep: 0.25, radius: 4, neighbors: 16, widths: [32, 48]}
      width: 48
    image_critic: {weight: 0.3, widths: [16, 32, 64]}
    camera: {pixels: 64, radius: 0.6, layers: 4}
    optimizer: soap
    lr: 0.002
    critic_lr: 0.0005
    weight_decay: 0.03
    schedule: linear
data:
  class_path: common.data.folder.FolderDataModule
  init_args:
    ratio: 0
    batch_size: 4
    cropping: {count: 3072, reuse: 2} # no turns: the direction of the shadows is worth learning
trainer:
  max_epochs: 8
  num_sanity_val_steps: 0
