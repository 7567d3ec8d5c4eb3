#!/bin/bash
# The step of action.yml. The doctor gets an environment of its own, so the job's stays as it is.
set -eu

home="$RUNNER_TEMP/envdoctor"
if [ ! -d "$home" ]; then
    "$DOCTOR_PYTHON" -m venv "$home"
    "$home"/[bS]*/python -m pip install --quiet "${GITHUB_ACTION_PATH}[zstd]"
fi

check() {
    "$home"/[bS]*/envdoctor check \
        ${INPUT_DRIVER:+"--driver=$INPUT_DRIVER"} ${INPUT_GPU:+"--gpu=$INPUT_GPU"} \
        ${INPUT_FAIL_ON:+"--fail-on=$INPUT_FAIL_ON"} ${INPUT_BASELINE:+"--baseline=$INPUT_BASELINE"} \
        "$@" ${INPUT_TARGET:+-- "$INPUT_TARGET"}
}

status=0
check --format github || status=$?
if [ "$status" -le 1 ]; then
    check --format markdown >>"$GITHUB_STEP_SUMMARY" || true
    if [ -n "${INPUT_SARIF:-}" ]; then check --format sarif --output "$INPUT_SARIF" || true; fi
fi
exit "$status"
