# Plain MPI programs that the other tests run.
check_PROGRAMS += test/programs/checked test/programs/sabotaged
test_programs_checked_SOURCES = \
	test/programs/checked.cpp \
	test/programs/checked_buffer.hpp \
	test/programs/checked_collective.hpp \
	test/programs/checked_plan.hpp
test_programs_checked_LDADD = libmpi_abi.la
# A RUNPATH rather than a libtool wrapper, so that LD_LIBRARY_PATH can select the staged library.
test_programs_checked_LDFLAGS = $(AM_LDFLAGS) -no-install -Wl,--enable-new-dtags
test_programs_sabotaged_SOURCES = test/programs/checked.cpp test/programs/sabotage.c
test_programs_sabotaged_LDADD = $(test_programs_checked_LDADD)
test_programs_sabotaged_LDFLAGS = $(test_programs_checked_LDFLAGS)
check_PROGRAMS += test/programs/traffic
test_programs_traffic_SOURCES = contrib/benchmark/traffic.c
test_programs_traffic_LDADD = $(test_programs_checked_LDADD)
test_programs_traffic_LDFLAGS = $(test_programs_checked_LDFLAGS)
contrib/benchmark/traffic.o test/programs/checked.o test/programs/sabotage.o: mpi/mpi.h

program_tests = test/programs/can-fail.sh test/programs/one-host.sh test/programs/two-hosts.sh
TESTS += $(program_tests)
EXTRA_DIST += $(program_tests) test/programs/number_formats.f90
