# The shipped colorizer's recipe. It reads any folder of colored LiDAR.
seed_everything: 0
model:
  class_path: point2color_lightning.module.Point2ColorModule
  init_args:
    generator:
      class_path: point2color_lightning.unet.TerrainUNet
      init_args:
        widths: [32, 48, 64, 96]
        depths: [0, 2, 2, 3]
        dropout: 0.15
        turn: true
        looks: [autzen, france, frankfort, robinson_forest, woodford] # name your own surveys' folders here
        sharpness: 1.0
        saturation: 1.12
    point_critic:
      weight: 0.15
      levels:
        - {keep: 0.004, radius: 1.5, neighbors: 16, widths: [16, 16]}
      width: 16
    image_critic: {weight: 0.15, widths: [16, 32]}
    camera: {side: 96, pixels: 96, radius: 0.9, layers: 2}
    image_l1: 30
    optimizer: soap
    lr: 0.002
    critic_lr: 0.0005
    weight_decay: 0.3
    schedule: linear
data:
  class_path: common.data.folder.FolderDataModule
  init_args:
    ratio: 0
    batch_size: 4
    cropping: {count: 1536, reuse: 2}
    augment: {thin: 0.3, rescan: 0.4, spin: 0.15, degrees: 10}
trainer:
  max_epochs: 6
  precision: bf16-mixed # use 32 on a CPU without AVX-512 BF16, where this is slow
  num_sanity_val_steps: 0
