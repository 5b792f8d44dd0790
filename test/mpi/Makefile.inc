mpi_test_scripts = test/mpi/abi.sh test/mpi/interface.sh test/mpi/lost-peer.sh test/mpi/report.sh test/mpi/scenarios.sh
EXTRA_DIST += $(mpi_test_scripts) test/mpi/chapters.sh test/mpi/report.c test/mpi/report.F90
TESTS += $(mpi_test_scripts)
AM_TESTS_ENVIRONMENT += export SHUNT_SANITIZE='$(SHUNT_SANITIZE)';

include test/mpi/ft/Makefile.inc

check_PROGRAMS += test/mpi/scenarios
test_mpi_scenarios_LDADD = libmpi_abi.la
test_mpi_scenarios_LDFLAGS = $(AM_LDFLAGS) -no-install -Wl,--enable-new-dtags

check_PROGRAMS += test/mpi/out_of_memory
test_mpi_out_of_memory_SOURCES = test/mpi/out_of_memory.cpp
test_mpi_out_of_memory_LDADD = $(test_mpi_scenarios_LDADD)
test_mpi_out_of_memory_LDFLAGS = $(test_mpi_scenarios_LDFLAGS)

include test/mpi/dynamic/Makefile.inc

if HAVE_CATCH2
check_PROGRAMS += test/mpi/mpi_tests
TESTS += test/mpi/chapters.sh
test_mpi_mpi_tests_LDADD = libmpi_abi.la test/support/libcatch.la
# A RUNPATH rather than a libtool wrapper, so that LD_LIBRARY_PATH can put another library in Shunt's place.
test_mpi_mpi_tests_LDFLAGS = $(AM_LDFLAGS) -no-install -Wl,--enable-new-dtags
test_mpi_mpi_tests_SOURCES = \
	test/mpi/communicators.cpp \
	test/mpi/environment.cpp \
	test/mpi/harness.cpp test/mpi/harness.hpp \
	test/mpi/point_to_point.cpp \
	test/mpi/requests.cpp \
	test/mpi/threads.cpp \
	test/mpi/topologies.cpp

test_mpi_mpi_tests_SOURCES += \
	test/mpi/datatypes.cpp test/mpi/packing.cpp test/mpi/shaped.hpp test/mpi/type_model.cpp test/mpi/type_model.hpp

include test/mpi/coll/Makefile.inc
include test/mpi/rma/Makefile.inc
include test/mpi/io/Makefile.inc
endif
