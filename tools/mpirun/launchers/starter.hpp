// Under another launcher each rank begins as "mpirun --start-rank PROGRAM ...". This starter does what the keeper does
// for a rank on one host: it names the rank, binds it and sees to its output. So a launcher need only put each rank on
// the right host.
//
// The starter becomes the program. Only if the output is to be tagged or copied does it stay, as the program's parent,
// and then it ends in the same way as the program.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/mpirun/placement/binding.hpp"

namespace shunt::launch {

// Returns only after a survey. Throws Error or CannotRun.
int start_rank(const std::vector<std::string>& command);

// The rank and the host's capacity, if this is a line that a starter has printed for a survey.
std::optional<std::pair<int, Capacity>> parse_survey_line(const std::string& line);

} // namespace shunt::launch
