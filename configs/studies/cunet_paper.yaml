# The CU-Net paper's Tables 1 to 4. Give --data.facescape.root, --data.8i.root or both.
title: The CU-Net paper's tables
data:
  facescape:
    label: FaceScape
    kind: FaceScapeDataModule
    ratios: [2, 5, 10]
    set: {data.workers: 8}
    at:
      2: {data.preparation.reduction: 5}
      5: {data.preparation.reduction: 2}
      10: {data.preparation.reduction: 1}
  8i:
    label: MPEG 8i
    kind: MPEG8iDataModule
    ratios: [2, 4, 8]
    trained_on: facescape
    set: {data.val: [], data.test: [boxer, longdress, loot, redandblack, soldier, thaidancer]}
methods:
  Nearest: nearest
  KNN: knn
  WAAN: waan
  FGTV: fgtv
  FSMMR: fsmmr
  Linear: linear
  CU-Net: {config: "paper/cunet_{ratio}x", data: [facescape]}
  CU-Net 2x: {config: paper/cunet_2x, trained_at: 2, data: [facescape]}
  CU-Net 5x: {config: paper/cunet_5x, trained_at: 5, data: [facescape]}
  CU-Net 10x: {config: paper/cunet_10x, trained_at: 10}
  Our default: {weights: default}
tables:
  Table 1:
    show: sizes
    published:
      facescape:
        Input space: {2: 100, 5: 100, 10: 100}
        Output space: {2: 200, 5: 500, 10: 1000}
        Input points: {2: 25_000, 5: 25_000, 10: 25_000}
        Output points: {2: 97_000, 5: 445_000, 10: 782_000}
        Up ratio: {2: 4, 5: 18, 10: 31}
      8i:
        Input space: {2: 512, 4: 256, 8: 128}
        Output space: {2: 1024, 4: 1024, 8: 1024}
        Input points: {2: 236_000, 4: 61_000, 8: 15_000}
        Output points: {2: 848_000, 4: 848_000, 8: 848_000}
        Up ratio: {2: 4, 4: 14, 8: 56}
  Table 2:
    show: psnr
    methods: [Nearest, KNN, WAAN, FGTV, FSMMR, Linear, CU-Net, CU-Net 10x, Our default]
    published:
      facescape:
        Nearest: {2: 31.23, 5: 30.42, 10: 30.37}
        KNN: {2: 30.62, 5: 30.49, 10: 30.52}
        WAAN: {2: 31.33, 5: 30.65, 10: 30.43}
        CU-Net: {2: 32.09, 5: 31.32, 10: 31.26}
      8i:
        Nearest: {2: 34.70, 4: 30.28, 8: 27.35}
        KNN: {2: 34.39, 4: 30.20, 8: 27.23}
        WAAN: {2: 35.30, 4: 30.48, 8: 27.16}
        FGTV: {2: 34.32, 4: 30.30, 8: 27.41}
        FSMMR: {2: 33.94, 4: 26.07, 8: 27.35}
        CU-Net 10x: {2: 36.78, 4: 31.52, 8: 28.09}
  Table 3:
    show: latency
    note: Published times are on a Xeon Silver 4214R, or an RTX 2080 Ti, where CU-Net's linear fit has an R² of 0.9948.
    data: [facescape]
    methods: [Nearest, KNN, WAAN, FGTV, FSMMR, Linear, CU-Net, Our default]
    published:
      facescape:
        Nearest: {2: 10, 5: 40, 10: 60}
        KNN: {2: 220, 5: 960, 10: 1660}
        WAAN: {2: 320, 5: 1380, 10: 2380}
        FGTV: {2: 138_710, 5: 615_180, 10: 1_101_920}
        FSMMR: {2: 177_430, 5: 901_420, 10: 3_282_690}
        CU-Net: {2: 360, 5: 720, 10: 870}
        Nearest, on their GPU: {2: 1.73, 5: 4.69, 10: 7.39}
        CU-Net, on their GPU: {2: 13.02, 5: 22.17, 10: 29.06}
  Table 4:
    show: psnr
    note: Each row is trained at one ratio, and each column is tested at one.
    data: [facescape]
    methods: [CU-Net 2x, CU-Net 5x, CU-Net 10x]
    published:
      facescape:
        CU-Net 2x: {2: 32.09, 5: 30.65, 10: 30.61}
        CU-Net 5x: {2: 32.12, 5: 31.32, 10: 31.25}
        CU-Net 10x: {2: 32.10, 5: 31.32, 10: 31.26}
