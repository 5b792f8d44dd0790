AC_DEFUN([SHUNT_CHECK_OPENIB], [
shunt_openib_summary=no
])
