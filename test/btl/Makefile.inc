btl_tests = test/btl/broken.sh
TESTS += $(btl_tests)
EXTRA_DIST += $(btl_tests) test/btl/broken.c test/btl/plugins.sh
