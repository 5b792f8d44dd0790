shunt_logdir = $(pkgdatadir)/shunt_log
dist_shunt_log_DATA = \
	tools/shunt_log/__init__.py tools/shunt_log/diagnosis.py tools/shunt_log/findings.py \
	tools/shunt_log/intervals.py tools/shunt_log/jobs.py tools/shunt_log/lanes.py \
	tools/shunt_log/links.py tools/shunt_log/main.py tools/shunt_log/metrics.py \
	tools/shunt_log/page.css tools/shunt_log/page.py tools/shunt_log/rails.py \
	tools/shunt_log/reading.py tools/shunt_log/text.py tools/shunt_log/wording.py
dist_man_MANS += tools/shunt_log/shunt_log.1
EXTRA_DIST += tools/shunt_log/README.md tools/shunt_log/shunt_log.in

# Written as it is installed, because the folders may be given only then.
bin_SCRIPTS += tools/shunt_log/shunt_log
CLEANFILES += tools/shunt_log/shunt_log
.PHONY: tools/shunt_log/shunt_log
tools/shunt_log/shunt_log:
	@$(MKDIR_P) $(@D) && rm -f $@ && $(fill_in) \
	    -e "s|@DATA_FROM_HERE[@]|$$(realpath -ms --relative-to='$(bindir)' '$(pkgdatadir)')|" $(srcdir)/$@.in >$@
