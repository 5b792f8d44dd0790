libcore_la_SOURCES += \
	mca/coll/coll.cpp \
	mca/coll/coll.hpp \
	mca/coll/hosts.cpp \
	mca/coll/hosts.hpp \
	mca/coll/kernels.cpp \
	mca/coll/reducer.hpp \
	mca/coll/run.cpp \
	mca/coll/run.hpp \
	mca/coll/scratch.cpp \
	mca/coll/scratch.hpp \
	mca/coll/tuned/accumulator.hpp \
	mca/coll/tuned/between_groups.cpp \
	mca/coll/tuned/component.cpp \
	mca/coll/tuned/exchange.cpp \
	mca/coll/tuned/movement.cpp \
	mca/coll/tuned/reductions.cpp \
	mca/coll/tuned/tree.hpp \
	mca/coll/tuned/tuned.hpp
