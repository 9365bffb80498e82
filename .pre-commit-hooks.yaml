- id: cudalint
  name: cudalint
  description: Check the CUDA binaries of the last build, named by `paths` in the config or by `args`.
  entry: cudalint check --allow-empty
  language: python
  # Build outputs are ignored by git, and must all be seen by one process.
  pass_filenames: false
  always_run: true
  require_serial: true
  # Otherwise warnings, and the news that nothing is built, would be hidden.
  verbose: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"
