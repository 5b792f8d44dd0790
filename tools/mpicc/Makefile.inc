wrappers = tools/mpicc/mpicc tools/mpicc/mpicxx tools/mpicc/mpifort
bin_SCRIPTS += $(wrappers)
CLEANFILES += $(wrappers)
EXTRA_DIST += tools/mpicc/wrapper.in

# Fills in a template with what configure found.
fill_in = sed -e 's|@SHUNT_BINDIR[@]|$(SHUNT_BINDIR)|g' -e 's|@SHUNT_LIBDIR[@]|$(SHUNT_LIBDIR)|g' \
	-e 's|@SHUNT_INCLUDEDIR[@]|$(SHUNT_INCLUDEDIR)|g' -e 's|@SHUNT_SANITIZE[@]|$(SHUNT_SANITIZE)|g' \
	-e 's|@PACKAGE_VERSION[@]|$(PACKAGE_VERSION)|g' -e 's|@SHUNT_FCFLAGS[@]|$(SHUNT_FCFLAGS)|g' \
	-e 's|@FORTRAN_LIBRARY[@]|$(if $(SHUNT_FC),-lmpifort_abi)|g'

# The compilers that the wrappers run. A cache that served Shunt's build may not exist where programs are compiled.
# If the build's compilers do not either, as with a package, name others: make WRAPPER_CC=gcc
WRAPPER_CC = $(filter-out %ccache,$(CC))
WRAPPER_CXX = $(filter-out %ccache,$(CXX))
WRAPPER_FC = $(filter-out %ccache,$(SHUNT_FC))
tools/mpicc/mpicc: wrapper_settings = -e 's|@LANGUAGE[@]|CC|' -e 's|@COMPILER[@]|$(WRAPPER_CC)|'
tools/mpicc/mpicxx: wrapper_settings = -e 's|@LANGUAGE[@]|CXX|' -e 's|@COMPILER[@]|$(WRAPPER_CXX)|'
tools/mpicc/mpifort: wrapper_settings = -e 's|@LANGUAGE[@]|FC|' -e 's|@COMPILER[@]|$(WRAPPER_FC)|' \
	-e 's|@OPTIONS[@]|$(SHUNT_FCFLAGS)|'
$(wrappers): tools/mpicc/wrapper.in config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(fill_in) $(wrapper_settings) -e 's|@OPTIONS[@]||' \
	    $(srcdir)/tools/mpicc/wrapper.in >$@ && chmod +x $@

# Meson tries every name of a wrapper, so one that is left to another MPI can win.
bin_links += mpic++:mpicxx mpiCC:mpicxx mpif77:mpifort mpif90:mpifort
dist_man_MANS += tools/mpicc/mpicc.1 tools/mpicc/mpicxx.1 tools/mpicc/mpic++.1 tools/mpicc/mpiCC.1
dist_man_MANS += tools/mpicc/mpifort.1 tools/mpicc/mpif77.1 tools/mpicc/mpif90.1

bin_SCRIPTS += tools/mpicc/shunt_pkg_config
EXTRA_DIST += tools/mpicc/shunt_pkg_config
dist_man_MANS += tools/mpicc/shunt_pkg_config.1
# The link never takes the place of a real pkg-config.
pkg_config_link = '$(DESTDIR)$(bindir)/pkg-config'
link_pkg_config = test -e '$(bindir)/pkg-config' || test -e $(pkg_config_link) || $(LN_S) shunt_pkg_config $(pkg_config_link)
unlink_pkg_config = test "$$(readlink $(pkg_config_link))" != shunt_pkg_config || rm -f $(pkg_config_link)

# Written as it is installed, because the folders may be given only then.
mpipcdir = $(libdir)/pkgconfig
mpipc_DATA = tools/mpicc/shunt.pc
if HAVE_FORTRAN
mpipc_DATA += tools/mpicc/shunt-fort.pc
endif
fill_in_pc = $(fill_in) -e "s|@INCLUDE_FROM_HERE[@]|$$(realpath -ms --relative-to='$(mpipcdir)' '$(includedir)')|"
.PHONY: tools/mpicc/shunt.pc tools/mpicc/shunt-fort.pc
tools/mpicc/shunt.pc tools/mpicc/shunt-fort.pc:
	@$(MKDIR_P) $(@D) && rm -f $@ && $(fill_in_pc) $(srcdir)/$@.in >$@
CLEANFILES += tools/mpicc/shunt.pc tools/mpicc/shunt-fort.pc
EXTRA_DIST += tools/mpicc/shunt.pc.in tools/mpicc/shunt-fort.pc.in
