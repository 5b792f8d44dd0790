pkginclude_HEADERS += mca/btl/btl.h
