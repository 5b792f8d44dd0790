libcore_la_SOURCES += \
	mca/coll/coll.hpp \
	mca/coll/reducer.hpp
