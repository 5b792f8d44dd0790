# Other names for installed commands, as LINK:COMMAND.
bin_links =

include tools/mpirun/Makefile.inc
include tools/mpicc/Makefile.inc
include tools/share/Makefile.inc
include tools/shunt_info/Makefile.inc
include tools/shunt_run/Makefile.inc
include tools/shunt_btl_check/Makefile.inc
include tools/shunt_rails/Makefile.inc
include tools/shunt_log/Makefile.inc

install-exec-hook:
	cd '$(DESTDIR)$(bindir)' && for link in $(bin_links); do rm -f $${link%:*} && $(LN_S) $${link#*:} $${link%:*}; done
	$(link_pkg_config)
uninstall-hook:
	$(unlink_pkg_config)
	for link in $(bin_links); do rm -f '$(DESTDIR)$(bindir)'/$${link%:*}; done
