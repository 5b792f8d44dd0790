EXTRA_DIST += test/mca/btl/openib/guest.sh test/mca/btl/openib/in_the_lab.sh test/mca/btl/openib/without_device.sh test/mca/btl/openib/await-port
TESTS += test/mca/btl/openib/without_device.sh

if HAVE_OPENIB
if HAVE_CATCH2
test_unit_tests_SOURCES += test/mca/btl/openib/unit.cpp
test_unit_tests_LDADD += mca/btl/openib/libopenib.la libsupport.la

# The spy is preloaded into MPI jobs, and linked into the device tests. -rpath makes libtool build a shared object.
check_LTLIBRARIES += test/mca/btl/openib/verbs_spy.la
test_mca_btl_openib_verbs_spy_la_SOURCES = test/mca/btl/openib/verbs_spy.cpp test/mca/btl/openib/verbs_spy.hpp
test_mca_btl_openib_verbs_spy_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath $(abs_builddir) -Wl,--no-as-needed
test_mca_btl_openib_verbs_spy_la_LIBADD = $(VERBS_LIBS) -ldl

check_PROGRAMS += test/mca/btl/openib/device_tests
test_mca_btl_openib_device_tests_SOURCES = test/mca/btl/openib/device_tests.cpp test/mca/btl/openib/node.cpp test/mca/btl/openib/node.hpp \
	test/mca/btl/openib/device_support.hpp test/mca/btl/openib/real_device_tests.cpp test/support/main.cpp
test_mca_btl_openib_device_tests_LDADD = test/mca/btl/openib/verbs_spy.lo mca/btl/openib/component.lo \
	mca/btl/openib/libopenib.la libsupport.la test/support/libcatch.la -ldl

check_PROGRAMS += test/mca/btl/openib/user_memory
test_mca_btl_openib_user_memory_SOURCES = test/mca/btl/openib/user_memory.c
test_mca_btl_openib_user_memory_LDADD = $(test_programs_checked_LDADD) -ldl
test_mca_btl_openib_user_memory_LDFLAGS = $(test_programs_checked_LDFLAGS) -export-dynamic
test/mca/btl/openib/user_memory.o: mpi/mpi.h
endif
endif
