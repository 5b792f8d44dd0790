// The parameters that mpirun reads. They are in the library too, so that ranks and shunt_info know their names.
#pragma once

#include "framework/parameter/parameter.hpp"

namespace shunt::launch {

extern const Parameter binding_policy;
extern const Parameter mapping_policy;
extern const Parameter ranking_policy;
extern const Parameter core_list;
extern const Parameter threads_as_cores;
extern const Parameter report_bindings;
extern const Parameter variable_list;
extern const Parameter variable_delimiter;
extern const Parameter kill_delay;
extern const Parameter chosen_launcher;
extern const Parameter trust_pmi_mapping;
extern const Parameter redirect;
extern const Parameter fault_tolerance;

} // namespace shunt::launch
