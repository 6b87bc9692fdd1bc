budget: 1
ratios: [2]
data:
  balls: {root: balls, set: {data.cache: cache}}
methods:
  Nearest: nearest
  Small: {config: out/recipe.yaml}
