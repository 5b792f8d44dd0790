#pragma once

#include <string>

#include "mpi/core/report/summary.hpp"

namespace shunt::mpi {

// The text of the report, with no final newline. Only the `most_functions` that took longest get a row of their own.
std::string table_of(const Summary& summary, const std::string& program, int job_size, int most_functions);

} // namespace shunt::mpi
