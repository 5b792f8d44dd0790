AC_DEFUN([SHUNT_CHECK_GNI], [
shunt_gni_summary=no
])
