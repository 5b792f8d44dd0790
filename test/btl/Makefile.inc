btl_tests = test/btl/broken.sh test/btl/conformance.sh test/btl/example.sh
TESTS += $(btl_tests)
EXTRA_DIST += $(btl_tests) test/btl/broken.c test/btl/plugins.sh
