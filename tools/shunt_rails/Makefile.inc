bin_PROGRAMS += tools/shunt_rails/shunt_rails
tools_shunt_rails_shunt_rails_SOURCES = \
	tools/shunt_rails/diagnosis.cpp tools/shunt_rails/diagnosis.hpp \
	tools/shunt_rails/main.cpp \
	tools/shunt_rails/prober.cpp tools/shunt_rails/prober.hpp
tools_shunt_rails_shunt_rails_LDADD = tools/shunt_rails/libreport.la libcore.la
dist_man_MANS += tools/shunt_rails/shunt_rails.1

# Apart, for the unit tests.
noinst_LTLIBRARIES += tools/shunt_rails/libreport.la
tools_shunt_rails_libreport_la_SOURCES = \
	tools/shunt_rails/inventory.cpp tools/shunt_rails/inventory.hpp \
	tools/shunt_rails/report.cpp tools/shunt_rails/report.hpp
tools/shunt_rails/inventory.lo: config.h
