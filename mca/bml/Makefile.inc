libcore_la_SOURCES += \
	mca/bml/bml.hpp \
	mca/bml/counters.hpp \
	mca/bml/r2/card.cpp \
	mca/bml/r2/card.hpp \
	mca/bml/r2/frames.hpp \
	mca/bml/r2/journal.cpp \
	mca/bml/r2/journal.hpp \
	mca/bml/r2/path.hpp \
	mca/bml/r2/r2.cpp \
	mca/bml/r2/r2.hpp \
	mca/bml/r2/route.cpp \
	mca/bml/r2/route.hpp \
	mca/bml/r2/route_handshake.cpp \
	mca/bml/r2/route_plan.cpp \
	mca/bml/r2/settings.cpp \
	mca/bml/r2/settings.hpp \
	mca/bml/r2/switchboard.cpp \
	mca/bml/r2/switchboard.hpp \
	mca/bml/r2/transports.cpp \
	mca/bml/r2/transports.hpp
