# What plugin authors get besides the headers: the conformance suite, shunt-btl.pc and an example.
bin_PROGRAMS += mca/btl/check/shunt_btl_check
mca_btl_check_shunt_btl_check_LDADD = libcore.la
mca_btl_check_shunt_btl_check_SOURCES = \
	mca/btl/check/host.cpp \
	mca/btl/check/host.hpp \
	mca/btl/check/main.cpp \
	mca/btl/check/memory.cpp \
	mca/btl/check/memory.hpp \
	mca/btl/check/party.cpp \
	mca/btl/check/party.hpp \
	mca/btl/check/rules.cpp \
	mca/btl/check/rules.hpp \
	mca/btl/check/scenarios.cpp \
	mca/btl/check/scenarios.hpp \
	mca/btl/check/stream.hpp \
	mca/btl/check/supervisor.cpp \
	mca/btl/check/supervisor.hpp
dist_man_MANS += mca/btl/check/shunt_btl_check.1

# It waits for other processes nearly all the time.
mca/btl/check/%.o: CXXFLAGS += -O0

# Written as it is installed, because the prefix may be given only then.
btlpcdir = $(libdir)/pkgconfig
btlpc_DATA = mca/btl/check/shunt-btl.pc
.PHONY: mca/btl/check/shunt-btl.pc
mca/btl/check/shunt-btl.pc:
	@$(MKDIR_P) $(@D) && rm -f $@ && $(fill_in_pc) $(srcdir)/$@.in >$@
CLEANFILES += mca/btl/check/shunt-btl.pc
EXTRA_DIST += mca/btl/check/shunt-btl.pc.in contrib/example-btl/btl_unix.c
