pkginclude_HEADERS += framework/component.h
EXTRA_DIST += framework/plugin.map

libsupport_la_SOURCES += \
	framework/clock.hpp \
	framework/copy.hpp \
	framework/descriptor.hpp \
	framework/intrusive_list.hpp \
	framework/json.hpp \
	framework/pool.hpp \
	framework/status.hpp \
	framework/text.cpp \
	framework/text.hpp

libcore_la_SOURCES += \
	framework/buffer.hpp \
	framework/components.cpp \
	framework/components.hpp \
	framework/diagnostics.cpp \
	framework/diagnostics.hpp \
	framework/layout.cpp \
	framework/layout.hpp \
	framework/layout_walk.cpp \
	framework/installation.cpp \
	framework/installation.hpp \
	framework/parameter.cpp \
	framework/parameter.hpp \
	framework/plugin.cpp \
	framework/plugin.hpp \
	framework/review.cpp \
	framework/review.hpp \
	framework/settings.cpp \
	framework/settings.hpp \
	framework/text_file.cpp \
	framework/text_file.hpp

# Automake brings config.h up to date only for the goals all, check and install.
framework/installation.lo: config.h
