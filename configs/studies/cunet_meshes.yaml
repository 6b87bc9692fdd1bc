# The CU-Net paper's tables with any folder of meshes in FaceScape's place, trained on crops for as long as a CPU allows.
base: studies/cunet_paper
title: The CU-Net paper's tables, on other meshes
note: The published figures are of FaceScape and of the six 8iVSLF clouds. Compare their differences, not their digits.
budget: 80_000_000
repeats: 3
data:
  facescape:
    label: Meshes
    kind: FolderDataModule
    set: {data.workers: 0, data.cropping.count: 4096}
tables:
  Table 2: {methods: null} # all, so that any added on the command line appear
