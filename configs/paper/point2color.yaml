# Point2color at full size. Each value is marked with its source: the slides; where they are silent,
# the authors' script; where both are, the usual choice or ours. `script:` gives what the script has instead.
seed_everything: 0
model:
  class_path: point2color_lightning.module.Point2ColorModule
  init_args:
    generator:
      class_path: point2color_lightning.generator.PointNet2
      init_args:
        patching:
          side: 25 # slides
          context: 30 # slides
          points: 4096 # slides; script: 20000
          neighbors: 20 # script
          sigmas: 2 # script
        inputs: [] # slides; script: [intensity, returns, class]
        levels: # keep: slides; the rest: script
          - {keep: 0.5, radius: 3, neighbors: 64, widths: [64, 64, 128]}
          - {keep: 0.5, radius: 15, neighbors: 64, widths: [128, 128, 256]}
        summary: [256, 512, 1024] # script
        decoder: [[256, 256], [256, 128], [128, 128, 128]] # script
        head: [128, 128] # script
        dropout: 0.5 # script
        norm: true # ours: layer norm, which works at batch size 1
    point_critic:
      weight: 1 # slides
      levels: # keep: slides; the rest: script
        - {keep: 0.5, radius: 3, neighbors: 64, widths: [64, 64, 128]}
        - {keep: 0.5, radius: 15, neighbors: 64, widths: [128, 128, 256]}
      width: 128 # script
      scores: patch # slides; script: point
    image_critic:
      weight: 1 # slides
      widths: [64, 128, 256] # script
      depth: true # script
    camera: {side: 30, pixels: 256, radius: 0.3, layers: 10} # script
    objective: wasserstein # slides; script: least_squares
    penalty: 10 # usual; script: 0
    point_l1: 100 # script
    image_l1: 100 # script
    critic_steps: 1 # script
    optimizer: adam # script
    lr: 0.0002 # script
    critic_lr: 0.0002 # script
    betas: [0.5, 0.999] # script
    backend: auto
data:
  class_path: common.data.grss.GRSSDataModule
  init_args:
    ratio: 0 # slides: no guide
    batch_size: 1 # script
    cropping: {count: 1000, fixed: true} # slides
trainer:
  max_epochs: 200 # script
  check_val_every_n_epoch: 10
  num_sanity_val_steps: 0
