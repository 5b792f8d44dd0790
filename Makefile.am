# One non-recursive build. Each folder adds to the lists below from its own Makefile.inc.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(top_srcdir) -I$(top_builddir) $(PMIX_CFLAGS:-I%=-isystem %) $(HWLOC_CFLAGS) $(ISAL_CFLAGS) $(LIBELF_CFLAGS) $(JSON_CFLAGS) \
	$(CATCH2_CFLAGS)
AM_CXXFLAGS = $(SHUNT_CXXFLAGS) $(SHUNT_WARNINGS) $(SHUNT_SANITIZE) -fvisibility=hidden -fvisibility-inlines-hidden
AM_CFLAGS = -std=gnu11 $(SHUNT_WARNINGS) $(SHUNT_SANITIZE)
AM_LDFLAGS = -pthread $(SHUNT_SANITIZE)

bin_PROGRAMS =
bin_SCRIPTS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
noinst_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md LICENSE README.md docs \
	$(addsuffix /README.md,contrib framework mca runtime test tools) \
	contrib/check contrib/lint contrib/lint-includes contrib/packages.sh \
	.clang-format .clang-tidy ruff.toml
# The longest test goes first, so that the others run beside it.
TESTS = test/mca/btl/openib/in_the_lab.sh

# Headers for plugin authors, installed as <shunt/NAME.h>.
pkginclude_HEADERS =

# Plugins link libsupport.la at most: everything else reaches them through the host's table of functions.
plugindir = $(libdir)/shunt
plugin_LTLIBRARIES =
plugin_link_flags = $(AM_LDFLAGS) -module -avoid-version -shared -Wl,--version-script=$(srcdir)/framework/component/plugin.map

# libsupport: helpers without state. libcore: framework/, runtime/ and mca/, less the BTLs.
noinst_LTLIBRARIES += libsupport.la libcore.la
libsupport_la_SOURCES =
libcore_la_SOURCES =
libcore_la_LIBADD = libsupport.la $(PMIX_LIBS) $(HWLOC_LIBS) $(ISAL_LIBS) $(LTDL_LIBS) $(LIBELF_LIBS) $(DL_LIBS) $(ICONV_LIBS)

include framework/Makefile.inc
include runtime/Makefile.inc
include mca/Makefile.inc
include mpi/Makefile.inc
include bindings/Makefile.inc
include tools/Makefile.inc
include contrib/Makefile.inc
include test/Makefile.inc

# What contrib/lint gives to clang-tidy. The example BTL includes the headers by their installed names.
.PHONY: lint-flags
lint-flags: $(BUILT_SOURCES) config.h
	@$(MKDIR_P) lint-include/shunt && cp $(pkginclude_HEADERS:%=$(srcdir)/%) lint-include/shunt
	@echo $(DEFS) -I$(abs_builddir)/lint-include -I$(abs_srcdir)/test/ugni-sim/include \
	    $(foreach flag,$(AM_CPPFLAGS),$(if $(filter -I%,$(flag)),-I$(abspath $(flag:-I%=%)),$(flag))) $(CPPFLAGS) >$@
CLEANFILES += lint-flags $(addprefix lint-include/shunt/,$(notdir $(pkginclude_HEADERS)))
