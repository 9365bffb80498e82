name: cudalint
description: Find what will fail in built CUDA binaries, without a GPU or a toolkit
branding:
  icon: cpu
  color: green

inputs:
  paths:
    description: Binaries, folders, packages or globs, split as a shell would. Defaults to `paths` in the config.
    required: false
  gpu:
    description: GPUs that the code must run on, such as "T4, H100" or "80;90".
    required: false
  driver:
    description: The oldest driver that it must run with, such as 535.
    required: false
  baseline:
    description: A file of known findings.
    required: false
  fail-on:
    description: The lowest level that fails the step, of error, warning and note.
    required: false
  config:
    description: A config file, instead of the nearest one.
    required: false
  args:
    description: More options for cudalint, split as a shell would.
    required: false
  working-directory:
    description: Where cudalint runs.
    required: false
    default: .
  python:
    description: A Python of version 3.14 or later, to install cudalint with.
    required: false
    default: python3

outputs:
  exit-code:
    description: 0 if clean, 1 for findings, 2 if the check could not be completed.
    value: ${{ steps.check.outputs.exit-code }}
  sarif-file:
    description: The SARIF report. It is written even when the step fails on findings.
    value: ${{ steps.check.outputs.sarif-file }}
  json-file:
    description: The JSON report.
    value: ${{ steps.check.outputs.json-file }}

runs:
  using: composite
  steps:
    - name: Install cudalint
      shell: bash
      env:
        INPUT_PYTHON: ${{ inputs.python }}
      # From the action's own checkout, so that the two have one version.
      run: |
        "${INPUT_PYTHON:-python3}" -m venv "$RUNNER_TEMP/cudalint-venv"
        python="$RUNNER_TEMP/cudalint-venv/bin/python"
        [ -e "$python" ] || python="$RUNNER_TEMP/cudalint-venv/Scripts/python"
        "$python" -P -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    - name: Run cudalint
      id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_GPU: ${{ inputs.gpu }}
        INPUT_DRIVER: ${{ inputs.driver }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_ARGS: ${{ inputs.args }}
      run: |
        python="$RUNNER_TEMP/cudalint-venv/bin/python"
        [ -e "$python" ] || python="$RUNNER_TEMP/cudalint-venv/Scripts/python"
        "$python" -P "$GITHUB_ACTION_PATH/tools/github_action.py"
