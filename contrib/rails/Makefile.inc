bin_PROGRAMS += contrib/rails/shunt_rails
contrib_rails_shunt_rails_SOURCES = contrib/rails/main.cpp contrib/rails/prober.cpp contrib/rails/prober.hpp
contrib_rails_shunt_rails_LDADD = libcore.la
dist_man_MANS += contrib/rails/shunt_rails.1
