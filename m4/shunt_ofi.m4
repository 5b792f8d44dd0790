# The ofi BTL is built where libfabric is found. --with-ofi insists on it; --without-ofi leaves it out.
AC_DEFUN([SHUNT_CHECK_OFI], [
AC_ARG_WITH([ofi],
    [AS_HELP_STRING([--without-ofi], [leave out Slingshot, EFA and Omni-Path (default: build if libfabric is found)])],
    [], [with_ofi=auto])
AS_CASE([$with_ofi], [yes|no|auto], [],
    [AC_MSG_ERROR([--with-ofi takes no path: set PKG_CONFIG_PATH to the folder of libfabric.pc])])

shunt_have_ofi=no
shunt_ofi_summary="no (--without-ofi)"
AS_IF([test "$with_ofi" != no], [
    PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.15],
        [shunt_have_ofi=yes shunt_ofi_summary=yes],
        [shunt_ofi_summary="no (install the package libfabric-dev, version 1.15 or later)"])
])
AS_IF([test "$with_ofi:$shunt_have_ofi" = yes:no],
    [AC_MSG_ERROR([--with-ofi needs the package libfabric-dev, version 1.15 or later])])
AM_CONDITIONAL([HAVE_OFI], [test "$shunt_have_ofi" = yes])
])
