contrib_tests = test/contrib/bench.sh test/contrib/demo.sh test/contrib/lint-includes.sh test/tools/shunt_rails.sh
contrib_tests += test/contrib/packaging.sh test/contrib/stencil.sh
TESTS += $(contrib_tests)
EXTRA_DIST += $(contrib_tests) test/contrib/bench_report.py
