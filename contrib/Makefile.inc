EXTRA_DIST += contrib/cross contrib/demo contrib/stencil/README.md contrib/stencil/stencil.c
include contrib/benchmark/Makefile.inc
include contrib/packaging/Makefile.inc
