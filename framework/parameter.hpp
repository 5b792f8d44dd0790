// MCA parameters: typed, documented settings, declared where they are used.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "framework/clock.hpp"
#include "framework/component.h"

namespace shunt {

// Declaring one at namespace scope is all it takes to list it in shunt_info, the reference and MPI_T.
// Reading is slow: copy the value at start-up. A bad value throws Error, naming its source and what is allowed.
class Parameter {
public:
    explicit Parameter(const shunt_parameter& declaration);

    bool boolean() const;
    std::int64_t integer() const;
    Nanos duration() const;
    std::string text() const;

private:
    shunt_parameter declaration_;
};

// By name, for the parameters of plugins. A boolean reads as 0 or 1 and seconds as nanoseconds.
std::int64_t parameter_number(std::string_view name);
const std::string& parameter_text(std::string_view name);

} // namespace shunt
