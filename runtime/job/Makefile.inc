libcore_la_SOURCES += \
	runtime/job/address_book.cpp runtime/job/address_book.hpp \
	runtime/job/coordinator_client.cpp runtime/job/coordinator_client.hpp \
	runtime/job/crash.cpp runtime/job/crash.hpp \
	runtime/job/death_notices.cpp runtime/job/death_notices.hpp \
	runtime/job/host_map.cpp runtime/job/host_map.hpp \
	runtime/job/job.hpp \
	runtime/job/join/join.cpp \
	runtime/job/join/launcher_detection.cpp runtime/job/join/launcher_detection.hpp \
	runtime/job/last_output.cpp runtime/job/last_output.hpp \
	runtime/job/launch_parameters.cpp runtime/job/launch_parameters.hpp \
	runtime/job/launched_job.cpp runtime/job/launched_job.hpp \
	runtime/job/launcher_services.hpp \
	runtime/job/lifeline.cpp runtime/job/lifeline.hpp \
	runtime/job/pmi/client.cpp runtime/job/pmi/client.hpp \
	runtime/job/pmi/client_thread.cpp runtime/job/pmi/client_thread.hpp \
	runtime/job/pmi/connection.cpp runtime/job/pmi/connection.hpp \
	runtime/job/pmi/meeting.cpp runtime/job/pmi/meeting.hpp \
	runtime/job/pmi/pmi_job.cpp runtime/job/pmi/pmi_job.hpp \
	runtime/job/pmi/pmi_services.cpp runtime/job/pmi/pmi_services.hpp \
	runtime/job/pmi/process_mapping.cpp runtime/job/pmi/process_mapping.hpp \
	runtime/job/pmix.hpp \
	runtime/job/pmix_job.cpp runtime/job/pmix_job.hpp \
	runtime/job/pmix_services.cpp runtime/job/pmix_services.hpp \
	runtime/job/port_name.cpp runtime/job/port_name.hpp \
	runtime/job/process_table.cpp runtime/job/process_table.hpp \
	runtime/job/singleton.cpp runtime/job/singleton.hpp \
	runtime/job/spawn_guard.cpp runtime/job/spawn_guard.hpp \
	runtime/job/starter.hpp \
	runtime/job/words.cpp runtime/job/words.hpp
