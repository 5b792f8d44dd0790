launch_tests = \
	test/launch/endings.sh \
	test/launch/installed.sh \
	test/launch/mpirun.sh \
	test/launch/ordinary_hosts.sh \
	test/launch/orterun.sh \
	test/launch/parameters.sh \
	test/launch/prterun.sh \
	test/launch/reference.sh \
	test/launch/slurm.sh
TESTS += $(launch_tests)
EXTRA_DIST += $(launch_tests) \
	test/launch/common.sh \
	test/launch/deny_copy.c \
	test/launch/launchers.sh \
	test/launch/probe.c

if HAVE_CATCH2
test_unit_unit_tests_SOURCES += test/unit/launch.cpp test/unit/parameters.cpp test/support/input.hpp
test_unit_unit_tests_LDADD += runtime/mpirun/libmpirun.la libcore.la
endif

# Regenerates docs/parameters.md.
.PHONY: reference
reference: stage
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) ugni-sim
	$(AM_V_GEN)SHUNT_BUILD='$(abs_top_builddir)' bash $(srcdir)/test/launch/reference.sh --write
