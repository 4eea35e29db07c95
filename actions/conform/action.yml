name: Moorage conformance
description: Judge an implementation with a suite of the Moorage conformance kit.

inputs:
  suite:
    description: The suite, as named after `moorage conform`.
    required: true
  arguments:
    description: The rest of the command line. Quotes work as in a shell, but nothing is expanded.
    default: ""
  pull:
    description: A protocol maker's package to fetch first, as named after `moorage conform pull`.
    default: ""
  working-directory:
    description: Where the suite runs.
    default: .
  report-dir:
    description: Where the JSON, JUnit and HTML reports go, relative to the working directory.
    default: conformance-report
  artifact-name:
    description: The name under which the reports are uploaded. Empty for no upload.
    default: conformance-report

outputs:
  report-dir:
    description: The folder that holds report.json, junit.xml and report.html.
    value: ${{ steps.judge.outputs.report-dir }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false # The subject may need a Python of its own.

    - name: Install the kit
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        kit=$(cd "$GITHUB_ACTION_PATH/../.." && pwd)
        "$PYTHON" -m venv "$RUNNER_TEMP/moorage"
        "$RUNNER_TEMP/moorage/bin/pip" install --quiet --constraint "$kit/constraints.txt" "$kit"

    - name: Fetch the makers' package
      if: inputs.pull != ''
      shell: bash
      env:
        PACKAGE: ${{ inputs.pull }}
      run: |
        "$RUNNER_TEMP/moorage/bin/moorage" conform pull -- "$PACKAGE"

    - id: judge
      name: Run the suite
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SUITE: ${{ inputs.suite }}
        ARGUMENTS: ${{ inputs.arguments }}
        REPORT_DIR: ${{ inputs.report-dir }}
      run: |
        mkdir -p -- "$REPORT_DIR"
        MOORAGE_REPORT_DIR=$(cd -- "$REPORT_DIR" && pwd)
        export MOORAGE_REPORT_DIR
        echo "report-dir=$MOORAGE_REPORT_DIR" >> "$GITHUB_OUTPUT"
        "$RUNNER_TEMP/moorage/bin/python" -I -c '
        import os, shlex, sys
        words = [os.environ["SUITE"], *shlex.split(os.environ["ARGUMENTS"])]
        os.execv(sys.argv[1], [sys.argv[1], "conform", *words])
        ' "$RUNNER_TEMP/moorage/bin/moorage"

    - name: Upload the reports
      if: ${{ !cancelled() && inputs.artifact-name != '' && steps.judge.outputs.report-dir != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.judge.outputs.report-dir }}
