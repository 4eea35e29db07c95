- id: moorage-refine
  name: moorage refine check
  description: Checks spelling and grammar, and applies only the surest fixes.
  entry: moorage refine check --private --fix --safe
  language: python
  # pre-commit installs this repository itself, and reads `.` here as that clone.
  additional_dependencies: [".[writing]"]
  files: (?i)\.(md|markdown|mdown|mkd|mdx|qmd|rmd|tex|latex|ltx)$
  require_serial: true
