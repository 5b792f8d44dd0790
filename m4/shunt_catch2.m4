# Catch2 v3 (a library) or v2 (one header). Only the tests need it.
AC_DEFUN([SHUNT_CHECK_CATCH2], [
shunt_catch2_summary="no (install the package catch2)"
shunt_have_catch2=no
PKG_CHECK_MODULES([CATCH2], [catch2 >= 3],
    [shunt_have_catch2=yes shunt_catch2_summary="yes (Catch2 v3)"],
    [AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <catch2/catch.hpp>]])],
        [shunt_have_catch2=yes shunt_catch2_summary="yes (Catch2 v2)"])])
AM_CONDITIONAL([HAVE_CATCH2], [test "$shunt_have_catch2" = yes])
])
