# How much color must be kept before upsampling beats guessing, and does that depend on the architecture?
title: Upsampling against unguided colorization
budget: 4_000_000
seeds: [0, 1, 2]
ratios: [2, 4, 8, 16, 32, 64, 128, none]
data: # every method gets the same guides and the same augmentation
  objects:
    label: Objects
    set:
      data.preparation.views: 4
      data.guides: &means {mean: 1, holed: 0, lossy: 0, picked: 0, centroid: 0, subset: 0}
      data.augment: {repaint: 0, blur: 0, turn: 1, recolor: 1}
  8i: {label: MPEG 8i, kind: MPEG8iDataModule, trained_on: objects}
  lidar:
    label: LiDAR
    set:
      data.guides: *means
      data.augment: {repaint: 0, blur: 0, turn: 0, recolor: 0} # the direction of the shadows is worth learning
methods:
  Constant color: constant
  Nearest: nearest
  KNN: knn
  WAAN: waan
  FGTV: {baseline: fgtv, ratios: &usual [2, 4, 8, 16, 32, none]} # 64 and 128 only find where the curves cross
  FSMMR: {baseline: fsmmr, ratios: *usual}
  Linear: linear
  CU-Net, log MSE:
    config: default
    ratios: *usual
    set: {data.cropping.reuse: 2, data.batch_size: 1}
    at: # crops grow with the ratio; this keeps a step near PointNet++'s 8,000 points where it can
      none: {model.network.width: 32}
      2: {data.batch_size: 2}
      8: {data.cropping.points: 2000}
      16: {data.cropping.points: 1500}
      32: {data.cropping.points: 1000}
  PointNet++, log MSE: {config: pointnet2_narrow, ratios: *usual, set: {data.batch_size: 2}}
  Point2color, GAN and L1: {config: point2color_narrow, ratios: *usual, set: {data.batch_size: 2}}
  Shipped upsampler: {weights: default} # these two had far larger budgets, and the second reads the attributes
  Shipped colorizer: {weights: colorize, data: [lidar]}
tables:
  PSNR: {show: psnr}
  MAE: {show: mae}
  Colorfulness: {show: colorfulness}
  SSIM: {show: ssim}
  Training: {show: training}
