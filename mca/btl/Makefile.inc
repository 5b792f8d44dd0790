pkginclude_HEADERS += mca/btl/btl.h

libsupport_la_SOURCES += mca/btl/adapter.hpp
plugin_LTLIBRARIES += mca/btl/self/mca_btl_self.la mca/btl/sm/mca_btl_sm.la mca/btl/tcp/mca_btl_tcp.la

# The registration cache, for the BTLs that pin memory.
noinst_LTLIBRARIES += mca/btl/base/libregistration.la
mca_btl_base_libregistration_la_SOURCES = \
	mca/btl/base/memory_watcher.cpp \
	mca/btl/base/memory_watcher.hpp \
	mca/btl/base/registration_cache.cpp \
	mca/btl/base/registration_cache.hpp \
	mca/btl/base/span.hpp \
	mca/btl/base/userfault.cpp \
	mca/btl/base/userfault.hpp

mca_btl_self_mca_btl_self_la_SOURCES = mca/btl/self/self.cpp
mca_btl_self_mca_btl_self_la_LDFLAGS = $(plugin_link_flags)

mca_btl_sm_mca_btl_sm_la_SOURCES = mca/btl/sm/component.cpp
mca_btl_sm_mca_btl_sm_la_LDFLAGS = $(plugin_link_flags)
mca_btl_sm_mca_btl_sm_la_LIBADD = mca/btl/sm/libsm.la libsupport.la

# Apart, for the tests.
noinst_LTLIBRARIES += mca/btl/sm/libsm.la
mca_btl_sm_libsm_la_SOURCES = \
	mca/btl/sm/connection.cpp \
	mca/btl/sm/control_message.hpp \
	mca/btl/sm/death_watch.cpp \
	mca/btl/sm/death_watch.hpp \
	mca/btl/sm/endpoint.cpp \
	mca/btl/sm/endpoint.hpp \
	mca/btl/sm/exposures.hpp \
	mca/btl/sm/extent.hpp \
	mca/btl/sm/own_segment.cpp \
	mca/btl/sm/own_segment.hpp \
	mca/btl/sm/ring_receiver.hpp \
	mca/btl/sm/ring_sender.cpp \
	mca/btl/sm/ring_sender.hpp \
	mca/btl/sm/ring_writer.cpp \
	mca/btl/sm/ring_writer.hpp \
	mca/btl/sm/segment.cpp \
	mca/btl/sm/segment.hpp \
	mca/btl/sm/single_copy.cpp \
	mca/btl/sm/single_copy.hpp \
	mca/btl/sm/sm.cpp \
	mca/btl/sm/sm.hpp

mca_btl_tcp_mca_btl_tcp_la_SOURCES = \
	mca/btl/tcp/description.cpp \
	mca/btl/tcp/endpoint.cpp \
	mca/btl/tcp/health.cpp \
	mca/btl/tcp/interfaces.cpp \
	mca/btl/tcp/interfaces.hpp \
	mca/btl/tcp/modules.cpp \
	mca/btl/tcp/pinning.cpp \
	mca/btl/tcp/tcp.cpp \
	mca/btl/tcp/tcp.hpp
mca_btl_tcp_mca_btl_tcp_la_LDFLAGS = $(plugin_link_flags)
mca_btl_tcp_mca_btl_tcp_la_LIBADD = mca/btl/tcp/libframing.la libsupport.la

# Apart, so that the unit and fuzz tests can link it.
noinst_LTLIBRARIES += mca/btl/tcp/libframing.la
mca_btl_tcp_libframing_la_SOURCES = mca/btl/tcp/framing.cpp mca/btl/tcp/framing.hpp \
	mca/btl/tcp/splicer.cpp mca/btl/tcp/splicer.hpp
mca_btl_tcp_libframing_la_LIBADD = $(ISAL_LIBS)
