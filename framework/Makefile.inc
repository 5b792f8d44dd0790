pkginclude_HEADERS += framework/component.h

libsupport_la_SOURCES += \
	framework/clock.hpp \
	framework/descriptor.hpp \
	framework/intrusive_list.hpp \
	framework/pool.hpp \
	framework/status.hpp \
	framework/text.cpp \
	framework/text.hpp

libcore_la_SOURCES += \
	framework/buffer.hpp \
	framework/components.hpp \
	framework/diagnostics.cpp \
	framework/diagnostics.hpp \
	framework/layout.cpp \
	framework/layout.hpp \
	framework/layout_walk.cpp \
	framework/parameter.hpp
