budget: 1_000_000
ratios: [2, 4]
data:
  pebbles: {kind: GeneratedDataModule}
methods:
  Nearest: nearest
  Mine: {network: own_model.OwnModel, set: {data.batch_size: 1}}
