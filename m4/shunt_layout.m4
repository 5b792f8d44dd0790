# Records the installation's folders relative to its prefix, so that the installed tree can be moved.
AC_DEFUN([SHUNT_RELATIVE_FOLDER], [
$1=$(
    test "x$prefix" = xNONE && prefix=$ac_default_prefix
    test "x$exec_prefix" = xNONE && exec_prefix=$prefix
    eval "folder=\"$$2\""
    eval "folder=\"$folder\""
    printf '%s\n' "${folder#"${prefix%/}"/}"
)
AC_SUBST([$1])
AC_DEFINE_UNQUOTED([$1], ["$$1"], [$2, relative to the prefix if it lies inside.])
])

AC_DEFUN([SHUNT_RECORD_LAYOUT], [
SHUNT_RELATIVE_FOLDER([SHUNT_BINDIR], [bindir])
SHUNT_RELATIVE_FOLDER([SHUNT_LIBDIR], [libdir])
SHUNT_RELATIVE_FOLDER([SHUNT_INCLUDEDIR], [includedir])
SHUNT_RELATIVE_FOLDER([SHUNT_SYSCONFDIR], [sysconfdir])
])
