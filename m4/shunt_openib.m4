# The openib BTL is built where libibverbs is found. --with-openib insists on it; --without-openib leaves it out.
AC_DEFUN([SHUNT_CHECK_OPENIB], [
AC_ARG_WITH([openib],
    [AS_HELP_STRING([--without-openib], [leave out InfiniBand and RoCE (default: build if libibverbs is found)])],
    [], [with_openib=auto])
AS_CASE([$with_openib], [yes|no|auto], [],
    [AC_MSG_ERROR([--with-openib takes no path: set PKG_CONFIG_PATH to the folder of libibverbs.pc])])

shunt_have_openib=no
shunt_openib_summary="no (--without-openib)"
AS_IF([test "$with_openib" != no], [
    shunt_openib_summary="no (install the package libibverbs-dev)"
    PKG_CHECK_MODULES([VERBS], [libibverbs], [
        shunt_saved_flags=$CPPFLAGS
        CPPFLAGS="$CPPFLAGS $VERBS_CFLAGS"
        AC_CHECK_DECL([ibv_is_fork_initialized],
            [shunt_have_openib=yes shunt_openib_summary=yes],
            [shunt_openib_summary="no (the package libibverbs-dev must be version 35 or later)"],
            [[#include <infiniband/verbs.h>]])
        CPPFLAGS=$shunt_saved_flags
    ], [:])
])
AS_IF([test "$with_openib:$shunt_have_openib" = yes:no],
    [AC_MSG_ERROR([--with-openib needs the package libibverbs-dev, version 35 or later])])
AM_CONDITIONAL([HAVE_OPENIB], [test "$shunt_have_openib" = yes])
])
