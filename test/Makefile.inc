# Tests run against an installation in stage/, as users run Shunt. Scripts find it through test/support/common.sh.
TEST_EXTENSIONS = .sh
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = export SHUNT_BUILD='$(abs_top_builddir)';
EXTRA_DIST += test/support/common.sh test/support/addresses.supp test/support/leaks.supp test/lab/rdma-vm

.PHONY: stage
stage: all
	$(AM_V_GEN)$(MAKE) $(AM_MAKEFLAGS) install-am DESTDIR= prefix='$(abs_top_builddir)/stage' \
	    exec_prefix='$$(prefix)' bindir='$$(prefix)/bin' libdir='$$(prefix)/lib' includedir='$$(prefix)/include' \
	    sysconfdir='$$(prefix)/etc' datarootdir='$$(prefix)/share' datadir='$$(prefix)/share' \
	    mandir='$$(prefix)/share/man' >stage.log 2>&1 \
	    || { cat stage.log; exit 1; }
check_DATA = stage
clean-local:
	rm -rf stage stage.log

# Optimising Catch2's macros takes minutes and gains nothing.
test/framework/%.o test/runtime/%.o test/mca/%.o test/tools/%.o test/mpi/%.o test/support/%.o test/support/%.lo: CXXFLAGS += -O0

if HAVE_CATCH2
check_LTLIBRARIES += test/support/libcatch.la
test_support_libcatch_la_SOURCES = test/support/catch.cpp test/support/catch.hpp
test_support_libcatch_la_LIBADD = $(CATCH2_LIBS)

check_PROGRAMS += test/unit_tests
TESTS += test/unit_tests
test_unit_tests_LDADD = libcore.la mca/btl/sm/libsm.la test/support/libcatch.la
test_unit_tests_SOURCES = test/support/main.cpp test/framework/containers.cpp
test_unit_tests_SOURCES += test/runtime/engine.cpp test/runtime/engine_lock.cpp test/runtime/idle_policy.cpp
test_unit_tests_SOURCES += test/framework/layout.cpp test/framework/copy.cpp
test_unit_tests_SOURCES += test/mca/pml/byte_ring.cpp
test_unit_tests_SOURCES += test/mca/osc/server.cpp test/framework/control_socket.cpp
test_unit_tests_SOURCES += test/mca/btl/sm/kills.cpp test/mca/btl/sm/node.cpp test/mca/btl/sm/node.hpp \
	test/mca/btl/sm/ring_writer.cpp test/mca/btl/sm/traffic.cpp
else
check-local:
	@echo "The tests need Catch2: install the package catch2 and run configure again." >&2; exit 1
endif

include test/lab/Makefile.inc
include test/tools/mpirun/Makefile.inc
include test/tools/mpicc/Makefile.inc
include test/tools/shunt_log/Makefile.inc
include test/tools/share/Makefile.inc
include test/mpi/Makefile.inc
include test/bindings/fortran/Makefile.inc
include test/mca/btl/Makefile.inc
include test/mca/bml/Makefile.inc
include test/mca/pml/Makefile.inc
include test/programs/Makefile.inc
include test/sim/Makefile.inc
include test/scale/Makefile.inc
include test/failover/Makefile.inc
include test/contrib/Makefile.inc
include test/mca/btl/openib/Makefile.inc
include test/ugni-sim/Makefile.inc
include test/mca/btl/gni/Makefile.inc
include test/mca/btl/ofi/Makefile.inc
include test/bindings/foreign/Makefile.inc
include test/bindings/loader/Makefile.inc
