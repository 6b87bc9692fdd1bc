# The shipped colorizer's recipe. It reads any folder of colored LiDAR.
seed_everything: 0
model:
  class_path: point2color_lightning.module.Point2ColorModule
  init_args:
    generator:
      class_path: point2color_lightning.unet.TerrainUNet
      init_args:
        looks: [autzen, france, frankfort, robinson_forest, woodford]
    point_critic: {weight: 0}
    image_critic: {weight: 0}
    image_l1: 0
    optimizer: soap
    lr: 0.002
    weight_decay: 0.05
    schedule: linear
data:
  class_path: common.data.folder.FolderDataModule
  init_args:
    ratio: 0
    batch_size: 4
    cropping: {count: 1536, reuse: 2}
    augment: {thin: 0.3, rescan: 0.4}
trainer:
  max_epochs: 4
  precision: bf16-mixed
  num_sanity_val_steps: 0
