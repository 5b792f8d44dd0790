ofi_tests = test/mca/btl/ofi/closing.sh test/mca/btl/ofi/conformance.sh test/mca/btl/ofi/failover.sh \
	test/mca/btl/ofi/selection.sh
TESTS += $(ofi_tests)
EXTRA_DIST += $(ofi_tests) test/mca/btl/ofi/guest_cases.sh test/mca/btl/ofi/support.sh

if HAVE_OFI
# -rpath makes libtool build a shared object.
check_LTLIBRARIES += test/mca/btl/ofi/strict_fabric.la
test_mca_btl_ofi_strict_fabric_la_SOURCES = test/mca/btl/ofi/strict_fabric.c
test_mca_btl_ofi_strict_fabric_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath $(abs_builddir)
test_mca_btl_ofi_strict_fabric_la_LIBADD = -ldl

if HAVE_CATCH2
check_PROGRAMS += test/mca/btl/ofi/closing
test_mca_btl_ofi_closing_SOURCES = test/mca/btl/ofi/closing.cpp test/support/main.cpp
test_mca_btl_ofi_closing_LDADD = libcore.la test/support/libcatch.la
endif
endif
