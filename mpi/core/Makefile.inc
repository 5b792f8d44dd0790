libmpi_abi_la_SOURCES += \
	mpi/core/arguments.cpp mpi/core/arguments.hpp \
	mpi/core/attributes.cpp mpi/core/attributes.hpp \
	mpi/core/call.cpp mpi/core/call.hpp \
	mpi/core/communicator.cpp mpi/core/communicator.hpp \
	mpi/core/communicator_observer.hpp \
	mpi/core/connections.cpp mpi/core/connections.hpp \
	mpi/core/datatype.cpp mpi/core/datatype.hpp \
	mpi/core/datatype_details.hpp \
	mpi/core/environment.cpp mpi/core/environment.hpp \
	mpi/core/errhandler.cpp mpi/core/errhandler.hpp \
	mpi/core/error.hpp \
	mpi/core/error_codes.cpp mpi/core/error_codes.hpp \
	mpi/core/group.cpp mpi/core/group.hpp \
	mpi/core/group_names.cpp mpi/core/group_names.hpp \
	mpi/core/info.cpp mpi/core/info.hpp \
	mpi/core/object.cpp mpi/core/object.hpp \
	mpi/core/overlay/address_search.cpp mpi/core/overlay/address_search.hpp \
	mpi/core/overlay/exit_barrier.cpp mpi/core/overlay/exit_barrier.hpp \
	mpi/core/overlay/last_call.cpp mpi/core/overlay/last_call.hpp \
	mpi/core/overlay/reduction.cpp mpi/core/overlay/reduction.hpp \
	mpi/core/process.cpp mpi/core/process.hpp \
	mpi/core/report/job_report.cpp mpi/core/report/job_report.hpp \
	mpi/core/payloads.cpp mpi/core/payloads.hpp mpi/core/report/payload.hpp \
	mpi/core/report/profile.cpp mpi/core/report/profile.hpp \
	mpi/core/report/summary.cpp mpi/core/report/summary.hpp \
	mpi/core/report/table.cpp mpi/core/report/table.hpp \
	mpi/core/request.hpp \
	mpi/core/session.hpp \
	mpi/core/stack.cpp mpi/core/stack.hpp \
	mpi/core/status.hpp

# This needs nothing of MPI, and the unit tests find it there.
libcore_la_SOURCES += mpi/core/overlay/tree.cpp mpi/core/overlay/tree.hpp
