share_tests = test/tools/share/modulefile.sh test/tools/share/suppressions.sh
TESTS += $(share_tests)
EXTRA_DIST += $(share_tests) test/tools/share/leaky.c
