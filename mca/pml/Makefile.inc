libcore_la_SOURCES += mca/pml/pml.hpp mca/pml/stack.hpp
