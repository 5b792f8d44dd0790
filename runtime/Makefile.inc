libcore_la_SOURCES += \
	runtime/engine.cpp \
	runtime/engine.hpp \
	runtime/engine_lock.cpp \
	runtime/engine_lock.hpp \
	runtime/helper.cpp \
	runtime/helper.hpp \
	runtime/job.hpp \
	runtime/signals_blocked.hpp \
	runtime/sleep.hpp
include runtime/launch.inc
