# These run on the stand-in, even where the real uGNI was found.
gni_tests = test/gni/conformance.sh test/gni/failover.sh test/gni/faults.sh test/gni/launchers.sh
TESTS += $(gni_tests)
EXTRA_DIST += $(gni_tests) test/gni/support.sh test/gni/unit.sh

if HAVE_CATCH2
TESTS += test/gni/unit.sh
check_PROGRAMS += test/gni/unit_tests
test_gni_unit_tests_SOURCES = \
	test/gni/btl.cpp \
	test/gni/machine.cpp \
	test/gni/machine.hpp \
	test/gni/name_service.cpp \
	test/gni/stand_in.cpp
test_gni_unit_tests_CPPFLAGS = $(UGNI_SIM_CPPFLAGS)
test_gni_unit_tests_LDFLAGS = $(AM_LDFLAGS) -no-install
test_gni_unit_tests_LDADD = contrib/ugni-sim/libgni.la test/support/libcatch.la
test/gni/%.o: CXXFLAGS += -O0
endif
