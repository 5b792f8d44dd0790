if HAVE_OPENIB
# All but the entry point is a library of its own, which the tests link too.
noinst_LTLIBRARIES += mca/btl/openib/libopenib.la
AM_CPPFLAGS += $(VERBS_CFLAGS)
mca_btl_openib_libopenib_la_LIBADD = mca/btl/base/libregistration.la $(VERBS_LIBS)
mca_btl_openib_libopenib_la_SOURCES = \
	mca/btl/openib/adapter.cpp \
	mca/btl/openib/adapter.hpp \
	mca/btl/openib/address.cpp \
	mca/btl/openib/address.hpp \
	mca/btl/openib/buffer_pools.cpp \
	mca/btl/openib/buffer_pools.hpp \
	mca/btl/openib/closing.cpp \
	mca/btl/openib/control_thread.cpp \
	mca/btl/openib/control_thread.hpp \
	mca/btl/openib/credits.cpp \
	mca/btl/openib/credits.hpp \
	mca/btl/openib/description.cpp \
	mca/btl/openib/endpoint.cpp \
	mca/btl/openib/endpoint.hpp \
	mca/btl/openib/mailbox.cpp \
	mca/btl/openib/mailbox.hpp \
	mca/btl/openib/port.cpp \
	mca/btl/openib/port.hpp \
	mca/btl/openib/queue_pair.cpp \
	mca/btl/openib/queue_pair.hpp \
	mca/btl/openib/routes.cpp \
	mca/btl/openib/routes.hpp \
	mca/btl/openib/settings.cpp \
	mca/btl/openib/settings.hpp \
	mca/btl/openib/shared_queues.cpp \
	mca/btl/openib/shared_queues.hpp \
	mca/btl/openib/side_channel.cpp \
	mca/btl/openib/side_channel.hpp \
	mca/btl/openib/verbs.hpp \
	mca/btl/openib/wireup.cpp

plugin_LTLIBRARIES += mca_btl_openib.la
mca_btl_openib_la_SOURCES = mca/btl/openib/component.cpp
mca_btl_openib_la_LDFLAGS = $(plugin_link_flags)
mca_btl_openib_la_LIBADD = mca/btl/openib/libopenib.la libsupport.la
endif
