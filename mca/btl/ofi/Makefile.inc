if HAVE_OFI
AM_CPPFLAGS += $(FABRIC_CFLAGS:-I%=-isystem %)
plugin_LTLIBRARIES += mca/btl/ofi/mca_btl_ofi.la
mca_btl_ofi_mca_btl_ofi_la_SOURCES = \
	mca/btl/ofi/address.cpp \
	mca/btl/ofi/address.hpp \
	mca/btl/ofi/component.cpp \
	mca/btl/ofi/discovery.cpp \
	mca/btl/ofi/discovery.hpp \
	mca/btl/ofi/endpoint.cpp \
	mca/btl/ofi/endpoint.hpp \
	mca/btl/ofi/fabric.cpp \
	mca/btl/ofi/fabric.hpp \
	mca/btl/ofi/ip.cpp \
	mca/btl/ofi/ip.hpp \
	mca/btl/ofi/messenger.cpp \
	mca/btl/ofi/messenger.hpp \
	mca/btl/ofi/port.cpp \
	mca/btl/ofi/port.hpp \
	mca/btl/ofi/providers.hpp \
	mca/btl/ofi/remote_reads.cpp \
	mca/btl/ofi/remote_reads.hpp \
	mca/btl/ofi/settings.hpp \
	mca/btl/ofi/wire.hpp
# The plugin loads libfabric itself, when it has a use for it. The run path lets it find the one that configure found.
mca_btl_ofi_mca_btl_ofi_la_LDFLAGS = $(plugin_link_flags) $(patsubst -L%,-R%,$(filter -L%,$(FABRIC_LIBS)))
mca_btl_ofi_mca_btl_ofi_la_LIBADD = libsupport.la -ldl
endif
