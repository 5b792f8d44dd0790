# What Shunt cannot be built without. Names every missing package at once.
AC_DEFUN([SHUNT_CHECK_LIBRARIES], [
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg.m4 is missing: install the package pkg-config, then run autoreconf -fi])])
PKG_PROG_PKG_CONFIG
shunt_missing=
AS_IF([test -z "$PKG_CONFIG"], [shunt_missing="$shunt_missing pkg-config"])
PKG_CHECK_MODULES([PMIX], [pmix >= 4.1], [], [shunt_missing="$shunt_missing libpmix-dev"])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.0], [], [shunt_missing="$shunt_missing libhwloc-dev"])
PKG_CHECK_MODULES([ISAL], [libisal], [], [shunt_missing="$shunt_missing libisal-dev"])
AC_CHECK_HEADER([ltdl.h], [AC_SUBST([LTDL_LIBS], [-lltdl])], [shunt_missing="$shunt_missing libltdl-dev"])
PKG_CHECK_MODULES([LIBELF], [libelf], [], [shunt_missing="$shunt_missing libelf-dev"])
PKG_CHECK_MODULES([JSON], [nlohmann_json >= 3.7], [], [shunt_missing="$shunt_missing nlohmann-json3-dev"])
AM_PATH_PYTHON([3.9], [], [shunt_missing="$shunt_missing python3"])
AS_IF([test -n "$shunt_missing"],
    [AC_MSG_ERROR([missing packages. On Debian or Ubuntu: apt-get install$shunt_missing])])

# glibc before 2.34 has dlopen apart. Conda and Spack put GNU libiconv's header before glibc's.
SHUNT_LIBRARY_IF_NEEDED([DL_LIBS], [-ldl], [dlfcn.h], [dlopen("", RTLD_NOW)])
SHUNT_LIBRARY_IF_NEEDED([ICONV_LIBS], [-liconv], [iconv.h], [iconv_open("", "")])
])

# SHUNT_LIBRARY_IF_NEEDED(VARIABLE, LIBRARY, HEADER, CALL). Not in LIBS, since the audit library must link nothing.
AC_DEFUN([SHUNT_LIBRARY_IF_NEEDED], [
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <$3>]], [[return !$4;]])], [$1=], [$1=$2])
AC_SUBST([$1])
])
