launch_tests = \
	test/tools/mpirun/allocations.sh \
	test/tools/mpirun/endings.sh \
	test/tools/mpirun/finalize.sh \
	test/tools/mpirun/hydra.sh \
	test/tools/mpirun/installed.sh \
	test/tools/mpirun/job_scripts.sh \
	test/tools/mpirun/mpirun.sh \
	test/tools/mpirun/ordinary_hosts.sh \
	test/tools/mpirun/orterun.sh \
	test/tools/mpirun/parameters.sh \
	test/tools/mpirun/prterun.sh \
	test/tools/mpirun/reference.sh \
	test/tools/mpirun/slurm.sh
TESTS += $(launch_tests)
EXTRA_DIST += $(launch_tests) \
	test/tools/mpirun/common.sh \
	test/tools/mpirun/deny_copy.c \
	test/tools/mpirun/describe.c \
	test/tools/mpirun/launchers.sh \
	test/tools/mpirun/lifecycle.c \
	test/tools/mpirun/options.sh \
	test/tools/mpirun/pmi.sh \
	test/tools/mpirun/probe.c

if HAVE_CATCH2
test_unit_tests_SOURCES += test/tools/mpirun/unit.cpp test/framework/parameters.cpp test/support/input.hpp
test_unit_tests_SOURCES += test/runtime/pmi.cpp test/runtime/process_table.cpp test/mpi/overlay_tree.cpp
test_unit_tests_LDADD += tools/mpirun/libmpirun.la libcore.la
endif

# Regenerates docs/parameters.md.
.PHONY: reference
reference: stage
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) ugni-sim
	$(AM_V_GEN)SHUNT_BUILD='$(abs_top_builddir)' bash $(srcdir)/test/tools/mpirun/reference.sh --write
