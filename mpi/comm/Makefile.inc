libmpi_abi_la_SOURCES += \
	mpi/comm/bootstrap.cpp mpi/comm/bootstrap.hpp \
	mpi/comm/calls.cpp mpi/comm/calls.hpp \
	mpi/comm/construction.cpp mpi/comm/construction.hpp \
	mpi/comm/handle_leaks.cpp mpi/comm/handle_leaks.hpp \
	mpi/comm/hardware.cpp mpi/comm/hardware.hpp \
	mpi/comm/introduction.cpp mpi/comm/introduction.hpp \
	mpi/comm/sessions.cpp mpi/comm/sessions.hpp \
	mpi/comm/split.cpp mpi/comm/split.hpp \
	mpi/comm/startup.cpp mpi/comm/startup.hpp \
	mpi/comm/topology.cpp mpi/comm/topology.hpp

# This needs nothing of MPI, and the unit tests find it there.
libcore_la_SOURCES += mpi/comm/split_pattern.cpp mpi/comm/split_pattern.hpp
