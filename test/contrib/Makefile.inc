contrib_tests = test/contrib/bench.sh test/contrib/demo.sh test/contrib/lint-includes.sh test/tools/shunt_rails.sh
contrib_tests += test/contrib/packaging.sh test/contrib/stencil.sh
TESTS += $(contrib_tests)

if HAVE_CATCH2
test_unit_tests_SOURCES += test/tools/shunt_rails.cpp
test_unit_tests_LDADD += tools/shunt_rails/libreport.la libcore.la
endif

EXTRA_DIST += $(contrib_tests) test/contrib/bench_report.py
