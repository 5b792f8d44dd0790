# The uGNI stand-in, its `nic` command, and the gni BTL built on it. None of this is installed.
UGNI_SIM_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/contrib/ugni-sim/include
# Libtool makes a shared library only if it is told where that would be installed.
UGNI_SIM_SHARED = -rpath /nowhere -avoid-version

noinst_LTLIBRARIES += contrib/ugni-sim/libugni_sim.la
contrib_ugni_sim_libugni_sim_la_SOURCES = \
	contrib/ugni-sim/datagram.cpp \
	contrib/ugni-sim/domain.cpp \
	contrib/ugni-sim/fabric.cpp \
	contrib/ugni-sim/fabric.hpp \
	contrib/ugni-sim/handles.hpp \
	contrib/ugni-sim/include/gni_pub.h \
	contrib/ugni-sim/queue.cpp \
	contrib/ugni-sim/transfer.cpp
contrib_ugni_sim_libugni_sim_la_CPPFLAGS = $(UGNI_SIM_CPPFLAGS)
contrib_ugni_sim_libugni_sim_la_CXXFLAGS = $(AM_CXXFLAGS) -fvisibility=default
contrib_ugni_sim_libugni_sim_la_LDFLAGS = $(AM_LDFLAGS) $(UGNI_SIM_SHARED)
contrib_ugni_sim_libugni_sim_la_LIBADD = libsupport.la

noinst_PROGRAMS += contrib/ugni-sim/bin/nic
contrib_ugni_sim_bin_nic_SOURCES = contrib/ugni-sim/nic.cpp
contrib_ugni_sim_bin_nic_CPPFLAGS = $(UGNI_SIM_CPPFLAGS)
contrib_ugni_sim_bin_nic_LDFLAGS = $(AM_LDFLAGS) -no-install
contrib_ugni_sim_bin_nic_LDADD = contrib/ugni-sim/libugni_sim.la libsupport.la

# The objects are a library of their own, so that test/gni can link them too.
noinst_LTLIBRARIES += contrib/ugni-sim/libgni.la contrib/ugni-sim/plugins/mca_btl_gni.la
contrib_ugni_sim_libgni_la_SOURCES = $(gni_sources)
contrib_ugni_sim_libgni_la_CPPFLAGS = $(UGNI_SIM_CPPFLAGS)
contrib_ugni_sim_libgni_la_LIBADD = contrib/ugni-sim/libugni_sim.la libsupport.la
contrib_ugni_sim_plugins_mca_btl_gni_la_SOURCES =
nodist_EXTRA_contrib_ugni_sim_plugins_mca_btl_gni_la_SOURCES = link_as_cxx.cpp
contrib_ugni_sim_plugins_mca_btl_gni_la_LDFLAGS = $(plugin_link_flags) $(UGNI_SIM_SHARED)
contrib_ugni_sim_plugins_mca_btl_gni_la_LIBADD = contrib/ugni-sim/libgni.la

.PHONY: ugni-sim
ugni-sim: contrib/ugni-sim/bin/nic$(EXEEXT) contrib/ugni-sim/plugins/mca_btl_gni.la
