#!/usr/bin/env bash
# shunt_log's verdicts, costs, inputs and outputs. By hand, arguments pick among the cases, as in -k flapping.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../../support/common.sh"
cd "$scratch"
python3 -B "$SHUNT_SOURCE/test/tools/shunt_log/cases.py" "$@"
