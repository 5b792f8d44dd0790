pkginclude_HEADERS += framework/component.h
EXTRA_DIST += framework/component/plugin.map

libsupport_la_SOURCES += \
	framework/util/assert.hpp \
	framework/util/c_callback.hpp \
	framework/util/cache_line.hpp \
	framework/util/clock.hpp \
	framework/util/control_socket.cpp framework/util/control_socket.hpp \
	framework/util/copy.cpp framework/util/copy.hpp \
	framework/util/crc32c.hpp \
	framework/util/descriptor.hpp \
	framework/util/intrusive_list.hpp \
	framework/util/mapping.cpp framework/util/mapping.hpp \
	framework/util/order_memory.hpp \
	framework/util/pool.hpp \
	framework/util/status.hpp \
	framework/util/text.cpp \
	framework/util/text.hpp

libcore_la_SOURCES += \
	framework/component/components.cpp framework/component/components.hpp \
	framework/component/plugin.cpp framework/component/plugin.hpp \
	framework/component/validation.cpp framework/component/validation.hpp \
	framework/datatype/buffer.hpp \
	framework/datatype/layout.cpp framework/datatype/layout.hpp \
	framework/datatype/layout_walk.cpp \
	framework/op/kernels.cpp \
	framework/op/reducer.hpp \
	framework/parameter/parameter.cpp framework/parameter/parameter.hpp \
	framework/parameter/settings.cpp framework/parameter/settings.hpp \
	framework/util/diagnostics.cpp framework/util/diagnostics.hpp \
	framework/util/installation.cpp framework/util/installation.hpp \
	framework/util/json.cpp framework/util/json.hpp \
	framework/util/process.cpp framework/util/process.hpp \
	framework/util/signals_blocked.hpp \
	framework/util/text_file.cpp framework/util/text_file.hpp

# Automake brings config.h up to date only for the goals all, check and install.
framework/util/installation.lo: config.h
