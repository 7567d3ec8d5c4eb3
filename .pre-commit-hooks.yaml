- id: envdoctor
  name: envdoctor
  description: Check that the pinned packages work together.
  entry: envdoctor check --allow-unpinned
  language: python
  files: (^|/)(requirements[^/]*\.txt|environment\.ya?ml|pylock[^/]*\.toml|(uv|poetry|pdm|pixi|Pipfile)\.lock)$
  require_serial: true
