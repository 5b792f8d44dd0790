# The tables that declare MPI's functions, and what generate.py makes of them. See README.md.
mpi_chapters = \
	mpi/api/collectives.api \
	mpi/api/communicators.api \
	mpi/api/datatypes.api \
	mpi/api/dynamic_processes.api \
	mpi/api/environment.api \
	mpi/api/files.api \
	mpi/api/one_sided.api \
	mpi/api/point_to_point.api \
	mpi/api/tools.api
mpi_tables = mpi/api/constants.api mpi/api/kinds.api $(mpi_chapters)
mpi_generate = python3 $(srcdir)/mpi/generate.py

AM_CPPFLAGS += -I$(top_builddir)/mpi
nodist_include_HEADERS = mpi/mpi.h
BUILT_SOURCES += mpi/mpi.h
CLEANFILES += mpi/mpi.h mpi/mpi.h.stamp $(mpi_chapters:.api=.cpp)
EXTRA_DIST += mpi/README.md mpi/exports.map mpi/generate.py mpi/mpi.h.in $(mpi_tables)

mpi_write_header = $(MKDIR_P) mpi && $(mpi_generate) header mpi/mpi.h $(srcdir)/mpi/mpi.h.in $(mpi_tables:%=$(srcdir)/%)
mpi/mpi.h.stamp: mpi/generate.py mpi/mpi.h.in $(mpi_tables)
	$(AM_V_GEN)$(mpi_write_header) && touch $@
mpi/mpi.h: mpi/mpi.h.stamp
	@test -f $@ || { $(mpi_write_header); }

$(mpi_chapters:.api=.cpp): %.cpp: %.api mpi/api/kinds.api mpi/generate.py | mpi/mpi.h
	$(AM_V_GEN)$(MKDIR_P) mpi/api && $(mpi_generate) entries $@ $(srcdir)/mpi/api/kinds.api $<

lib_LTLIBRARIES += libmpi_abi.la
libmpi_abi_la_LIBADD = libcore.la
libmpi_abi_la_LDFLAGS = $(AM_LDFLAGS) -version-info 1:0:0 -Wl,-z,nodelete -Wl,--version-script=$(srcdir)/mpi/exports.map
EXTRA_libmpi_abi_la_DEPENDENCIES = mpi/exports.map
nodist_libmpi_abi_la_SOURCES = $(mpi_chapters:.api=.cpp)

libmpi_abi_la_SOURCES = \
	mpi/arguments.cpp mpi/arguments.hpp \
	mpi/attributes.cpp mpi/attributes.hpp \
	mpi/buffered.cpp mpi/buffered.hpp \
	mpi/communicator.cpp mpi/communicator.hpp \
	mpi/completion.cpp mpi/completion.hpp \
	mpi/construction.cpp mpi/construction.hpp \
	mpi/entry.hpp \
	mpi/environment.cpp mpi/environment.hpp \
	mpi/errhandler.cpp mpi/errhandler.hpp mpi/error.hpp \
	mpi/error_codes.cpp mpi/error_codes.hpp \
	mpi/generalized.cpp mpi/generalized.hpp \
	mpi/group.cpp mpi/group.hpp \
	mpi/hang_report.cpp mpi/hang_report.hpp \
	mpi/hardware.cpp mpi/hardware.hpp \
	mpi/info.cpp mpi/info.hpp \
	mpi/object.cpp mpi/object.hpp \
	mpi/partitioned.cpp mpi/partitioned.hpp \
	mpi/point_to_point.cpp mpi/point_to_point.hpp \
	mpi/process.cpp mpi/process.hpp \
	mpi/request.hpp mpi/route.hpp \
	mpi/session.cpp mpi/session.hpp \
	mpi/status.hpp \
	mpi/tools.cpp mpi/tools.hpp \
	mpi/topology.cpp mpi/topology.hpp \
	mpi/transfer.cpp mpi/transfer.hpp

# Datatypes and files.
libmpi_abi_la_SOURCES += \
	mpi/datatype.cpp mpi/datatype.hpp mpi/datatype_calls.hpp mpi/datatype_details.hpp \
	mpi/datatype_constructors.cpp mpi/datatype_predefined.cpp mpi/datatype_shape.cpp \
	mpi/external32.cpp mpi/external32.hpp \
	mpi/file.cpp mpi/file.hpp mpi/file_access.cpp mpi/file_aggregation.cpp mpi/file_view.cpp \
	mpi/file_pointer.cpp mpi/file_pointer.hpp \
	mpi/file_storage.cpp mpi/file_storage.hpp \
	mpi/pack.cpp

# Operations, collectives and one-sided communication.
libmpi_abi_la_SOURCES += \
	mpi/collectives.cpp mpi/collectives.hpp \
	mpi/op.cpp mpi/op.hpp \
	mpi/window.cpp mpi/window.hpp mpi/window_access.cpp mpi/window_epochs.cpp

include test/mpi/Makefile.inc
