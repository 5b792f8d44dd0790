EXTRA_DIST += test/openib/guest.sh test/openib/in_the_lab.sh test/openib/without_device.sh test/openib/await-port
TESTS += test/openib/without_device.sh

if HAVE_OPENIB
if HAVE_CATCH2
test_unit_unit_tests_SOURCES += test/unit/openib.cpp
test_unit_unit_tests_LDADD += mca/btl/openib/libopenib.la libsupport.la

# The spy is preloaded into MPI jobs, and linked into the device tests. -rpath makes libtool build a shared object.
check_LTLIBRARIES += test/openib/verbs_spy.la
test_openib_verbs_spy_la_SOURCES = test/openib/verbs_spy.cpp test/openib/verbs_spy.hpp
test_openib_verbs_spy_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath $(abs_builddir) -Wl,--no-as-needed
test_openib_verbs_spy_la_LIBADD = $(VERBS_LIBS) -ldl

check_PROGRAMS += test/openib/device_tests
test_openib_device_tests_SOURCES = test/openib/device_tests.cpp test/openib/node.cpp test/openib/node.hpp \
	test/unit/main.cpp
test_openib_device_tests_LDADD = test/openib/verbs_spy.lo mca/btl/openib/component.lo \
	mca/btl/openib/libopenib.la libsupport.la test/support/libcatch.la -ldl
test/openib/%.o: CXXFLAGS += -O0

check_PROGRAMS += test/openib/user_memory
test_openib_user_memory_SOURCES = test/openib/user_memory.c
test_openib_user_memory_LDADD = $(test_programs_checked_LDADD)
test_openib_user_memory_LDFLAGS = $(test_programs_checked_LDFLAGS)
test/openib/user_memory.o: mpi/mpi.h
endif
endif
