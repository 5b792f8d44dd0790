AC_PREREQ([2.69])
AC_INIT([Shunt], [0.2.0], [], [shunt])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_SRCDIR([mca/btl/btl.h])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O2 -g1}" "${CXXFLAGS=-O2 -g1}"
AC_PROG_CC
AC_PROG_CXX
SHUNT_FIND_FORTRAN
AM_PROG_AR
LT_INIT([disable-static dlopen pic-only])
AC_LANG([C++])

SHUNT_RECORD_LAYOUT
SHUNT_CHECK_COMPILER
SHUNT_CHECK_FORTRAN
SHUNT_CHECK_LIBRARIES
SHUNT_CHECK_OPENIB
SHUNT_CHECK_GNI
SHUNT_CHECK_OFI
SHUNT_CHECK_CATCH2

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

cat <<END

Shunt $PACKAGE_VERSION will be installed in $prefix

  Transports
    self     yes
    sm       yes
    tcp      yes
    openib   $shunt_openib_summary
    gni      $shunt_gni_summary
    ofi      $shunt_ofi_summary
  Fortran    $shunt_fortran_summary
  Tests      $shunt_catch2_summary

END
