libcore_la_SOURCES += runtime/engine.hpp runtime/engine_lock.hpp runtime/job.hpp
include runtime/launch.inc
