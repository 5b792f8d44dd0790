# The job, mpirun and the compiler wrappers.
libcore_la_SOURCES += \
	runtime/crash.cpp runtime/crash.hpp \
	runtime/job.cpp \
	runtime/launch_parameters.cpp runtime/launch_parameters.hpp \
	runtime/locality.cpp runtime/locality.hpp \
	runtime/pmix.hpp \
	runtime/pmix_job.cpp runtime/pmix_job.hpp \
	runtime/process.cpp runtime/process.hpp \
	runtime/topology.cpp runtime/topology.hpp

noinst_LTLIBRARIES += runtime/mpirun/libmpirun.la
runtime_mpirun_libmpirun_la_SOURCES = \
	runtime/mpirun/binding.cpp runtime/mpirun/binding.hpp \
	runtime/mpirun/children.cpp runtime/mpirun/children.hpp \
	runtime/mpirun/handoff.cpp runtime/mpirun/handoff.hpp \
	runtime/mpirun/hosts.cpp runtime/mpirun/hosts.hpp \
	runtime/mpirun/keeper.cpp runtime/mpirun/keeper.hpp \
	runtime/mpirun/local.cpp runtime/mpirun/local.hpp \
	runtime/mpirun/options.cpp runtime/mpirun/options.hpp \
	runtime/mpirun/output.cpp runtime/mpirun/output.hpp \
	runtime/mpirun/server.cpp runtime/mpirun/server.hpp

bin_PROGRAMS += runtime/mpirun/mpirun
runtime_mpirun_mpirun_SOURCES = runtime/mpirun/main.cpp
runtime_mpirun_mpirun_LDADD = runtime/mpirun/libmpirun.la libcore.la

bin_SCRIPTS += runtime/mpicc runtime/mpicxx
CLEANFILES += runtime/mpicc runtime/mpicxx
EXTRA_DIST += runtime/wrapper.in

# Fills in a template with what configure found.
fill_in = sed -e 's|@SHUNT_BINDIR[@]|$(SHUNT_BINDIR)|g' -e 's|@SHUNT_LIBDIR[@]|$(SHUNT_LIBDIR)|g' \
	-e 's|@SHUNT_INCLUDEDIR[@]|$(SHUNT_INCLUDEDIR)|g' -e 's|@SHUNT_SANITIZE[@]|$(SHUNT_SANITIZE)|g' \
	-e 's|@PACKAGE_VERSION[@]|$(PACKAGE_VERSION)|g'

# A cache that served Shunt's build may not exist where programs are compiled.
runtime/mpicc: wrapper_settings = -e 's|@LANGUAGE[@]|CC|' -e 's|@COMPILER[@]|$(filter-out %ccache,$(CC))|'
runtime/mpicxx: wrapper_settings = -e 's|@LANGUAGE[@]|CXX|' -e 's|@COMPILER[@]|$(filter-out %ccache,$(CXX))|'
runtime/mpicc runtime/mpicxx: runtime/wrapper.in config.status
	$(AM_V_GEN)$(MKDIR_P) runtime && $(fill_in) $(wrapper_settings) $(srcdir)/runtime/wrapper.in >$@ && chmod +x $@

install-exec-hook:
	cd '$(DESTDIR)$(bindir)' && rm -f mpiexec mpic++ && $(LN_S) mpirun mpiexec && $(LN_S) mpicxx mpic++
uninstall-hook:
	rm -f '$(DESTDIR)$(bindir)/mpiexec' '$(DESTDIR)$(bindir)/mpic++'

# Nothing refers to a parameter from outside its file, so only linking the whole library shows them all.
bin_PROGRAMS += runtime/shunt_info
runtime_shunt_info_SOURCES = runtime/shunt_info.cpp
runtime_shunt_info_LDFLAGS = $(AM_LDFLAGS) -Wl,--whole-archive,.libs/libcore.a,--no-whole-archive
runtime_shunt_info_LDADD = $(libmpi_abi_la_OBJECTS) $(libmpi_abi_la_LIBADD)
runtime_shunt_info_DEPENDENCIES = $(libmpi_abi_la_OBJECTS) $(libmpi_abi_la_DEPENDENCIES)

dist_man_MANS += runtime/man/mpicc.1 runtime/man/mpicxx.1 runtime/man/mpiexec.1 runtime/man/mpirun.1 \
	runtime/man/mpic++.1 runtime/man/shunt_info.1

# Written as it is installed, because the folders may be given only then.
mpipcdir = $(libdir)/pkgconfig
mpipc_DATA = runtime/shunt.pc
fill_in_pc = $(fill_in) -e "s|@INCLUDE_FROM_HERE[@]|$$(realpath -ms --relative-to='$(mpipcdir)' '$(includedir)')|"
.PHONY: runtime/shunt.pc
runtime/shunt.pc:
	@$(MKDIR_P) $(@D) && rm -f $@ && $(fill_in_pc) $(srcdir)/$@.in >$@
CLEANFILES += runtime/shunt.pc
EXTRA_DIST += runtime/shunt.pc.in
