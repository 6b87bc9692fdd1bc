# CU-Net's 5x task, as the paper trains it on FaceScape's meshes.
seed_everything: 0
model:
  class_path: cunet_lightning.module.CUNetModule
  init_args:
    network: {width: 64, depth: 4}
    loss: mse
    optimizer: adam
    lr: 0.001
    weight_decay: 0.0001
    schedule: step
data:
  class_path: common.data.folder.FolderDataModule
  init_args:
    ratio: 5
    batch_size: 8
    preparation: {resolution: 1000, points: 1000000, reduction: 2}
trainer:
  max_epochs: 25
  sync_batchnorm: true # on CUDA, so that several devices normalize as one does
