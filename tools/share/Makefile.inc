dist_pkgdata_DATA = tools/share/lsan.supp tools/share/valgrind.supp

# Written as it is installed, because the folders may be given only then. A modulefile is named after its version.
modulefiledir = $(datadir)/modulefiles/shunt
modulefile_DATA = tools/share/$(PACKAGE_VERSION)
from_modulefile = $$(realpath -ms --relative-to='$(modulefiledir)' '$(1)')
.PHONY: $(modulefile_DATA)
$(modulefile_DATA):
	@$(MKDIR_P) $(@D) && rm -f $@ && $(fill_in) -e 's|@HERE[@]|$(modulefiledir)|' \
	    -e "s|@PREFIX_FROM_HERE[@]|$(call from_modulefile,$(prefix))|" \
	    -e "s|@BIN_FROM_HERE[@]|$(call from_modulefile,$(bindir))|" \
	    -e "s|@MAN_FROM_HERE[@]|$(call from_modulefile,$(mandir))|" \
	    -e "s|@PKGCONFIG_FROM_HERE[@]|$(call from_modulefile,$(mpipcdir))|" $(srcdir)/tools/share/modulefile.in >$@
CLEANFILES += $(modulefile_DATA)
EXTRA_DIST += tools/share/modulefile.in
