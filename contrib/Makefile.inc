EXTRA_DIST += contrib/demo
include contrib/benchmark/Makefile.inc
include contrib/rails/Makefile.inc
