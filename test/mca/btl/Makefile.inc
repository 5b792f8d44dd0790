btl_tests = test/mca/btl/broken.sh test/mca/btl/conformance.sh test/mca/btl/example.sh test/mca/btl/released.sh \
	test/mca/btl/tcp/interfaces.sh test/mca/btl/tcp/one-subnet.sh
TESTS += $(btl_tests)
EXTRA_DIST += $(btl_tests) test/mca/btl/broken.c test/mca/btl/plugins.sh test/mca/btl/released

check_PROGRAMS += test/mca/btl/tcp/chatter
test_mca_btl_tcp_chatter_LDADD = $(test_programs_checked_LDADD)
test_mca_btl_tcp_chatter_LDFLAGS = $(test_programs_checked_LDFLAGS)
test/mca/btl/tcp/chatter.o: mpi/mpi.h

if HAVE_CATCH2
check_PROGRAMS += test/mca/btl/btl_tests
TESTS += test/mca/btl/btl_tests
test_mca_btl_btl_tests_SOURCES = test/mca/bml/hooks/checksum.cpp test/mca/btl/adapter.cpp \
	test/mca/btl/base/registration_cache.cpp test/mca/btl/tcp/splicer.cpp test/support/main.cpp
test_mca_btl_btl_tests_LDADD = mca/btl/base/libregistration.la mca/btl/tcp/libframing.la libcore.la test/support/libcatch.la
endif
