check_PROGRAMS += test/mca/bml/await-counters
test_mca_bml_await_counters_SOURCES = test/mca/bml/await_counters.cpp
test_mca_bml_await_counters_LDADD = $(test_programs_checked_LDADD)
test_mca_bml_await_counters_LDFLAGS = $(test_programs_checked_LDFLAGS)
test/mca/bml/await_counters.o: mpi/mpi.h

check_PROGRAMS += test/mca/bml/lane-events
test_mca_bml_lane_events_SOURCES = test/mca/bml/lane_events.c
test_mca_bml_lane_events_LDADD = $(test_programs_checked_LDADD)
test_mca_bml_lane_events_LDFLAGS = $(test_programs_checked_LDFLAGS)
test/mca/bml/lane_events.o: mpi/mpi.h

bml_scripts = test/mca/bml/event-log.sh test/mca/bml/event-syslog.sh test/mca/bml/lanes.sh test/mca/bml/tool-events.sh
TESTS += $(bml_scripts)
EXTRA_DIST += $(bml_scripts) test/mca/bml/event-log-on-nfs.sh

if HAVE_CATCH2
check_PROGRAMS += test/mca/bml/bml_tests
TESTS += test/mca/bml/bml_tests
test_mca_bml_bml_tests_SOURCES = \
	test/mca/bml/event_log.cpp \
	test/mca/bml/idle_lanes.cpp \
	test/mca/bml/incidents.cpp \
	test/mca/bml/sick_lanes.cpp \
	test/support/main.cpp
test_mca_bml_bml_tests_LDADD = test/sim/libsim.la libcore.la test/support/libcatch.la
test/mca/bml/idle_lanes.o test/mca/bml/sick_lanes.o: CXXFLAGS += -O0
endif
