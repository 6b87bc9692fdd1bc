# paper/point2color, on PyTorch3D. That config gives the source of each value.
seed_everything: 0
model:
  class_path: point2color_lightning.module.Point2ColorModule
  init_args:
    generator:
      class_path: point2color_lightning.generator.PointNet2
      init_args:
        patching:
          side: 25
          context: 30
          points: 4096
          neighbors: 20
          sigmas: 2
        inputs: []
        levels:
          - {keep: 0.5, radius: 3, neighbors: 64, widths: [64, 64, 128]}
          - {keep: 0.5, radius: 15, neighbors: 64, widths: [128, 128, 256]}
        summary: [256, 512, 1024]
        decoder: [[256, 256], [256, 128], [128, 128, 128]]
        head: [128, 128]
        dropout: 0.5
        norm: true
    point_critic:
      weight: 1
      levels:
        - {keep: 0.5, radius: 3, neighbors: 64, widths: [64, 64, 128]}
        - {keep: 0.5, radius: 15, neighbors: 64, widths: [128, 128, 256]}
      width: 128
      scores: patch
    image_critic:
      weight: 1
      widths: [64, 128, 256]
      depth: true
    camera: {side: 30, pixels: 256, radius: 0.3, layers: 10}
    objective: wasserstein
    penalty: 10
    point_l1: 100
    image_l1: 100
    critic_steps: 1
    optimizer: adam
    lr: 0.0002
    critic_lr: 0.0002
    betas: [0.5, 0.999]
    backend: pytorch3d
data:
  class_path: common.data.grss.GRSSDataModule
  init_args:
    ratio: 0 # slides: no guide
    batch_size: 1
    cropping: {count: 1000, fixed: true}
trainer:
  max_epochs: 200
  check_val_every_n_epoch: 10
  num_sanity_val_steps: 0
