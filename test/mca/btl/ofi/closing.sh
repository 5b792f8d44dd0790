#!/usr/bin/env bash
# Runs closing.cpp, with the sanitizers' settings of the other tests.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../../../support/common.sh"
# shellcheck source=test/mca/btl/ofi/support.sh
source "$(dirname "$0")/support.sh"

as_provider lenient "$SHUNT_BUILD/test/mca/btl/ofi/closing" "$@"
