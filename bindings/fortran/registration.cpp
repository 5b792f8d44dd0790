// Tells libmpi_abi about the Fortran compiler as libmpifort_abi is loaded, so that MPI_Abi_get_fortran_info and
// MPI_Abi_get_fortran_booleans can answer.
#include <cstdint>
#include <string>

#include "bindings/c/support.hpp"
#include "bindings/fortran/arguments.hpp"

// From shunt_mpi_types.f90.in: whether the compiler has LOGICAL, INTEGER and REAL of 1, 2, 4, 8 and 16 bytes.
extern "C" const bool shunt_fortran_has_size[3][5];

namespace shunt::fortran {
namespace {

void register_sizes() {
    MPI_Info info = MPI_INFO_NULL;
    c_api.Abi_get_fortran_info(&info);
    if (info == MPI_INFO_NULL) {
        c_api.Info_create(&info);
        for (const char* key : {"mpi_logical_size", "mpi_integer_size", "mpi_real_size"})
            c_api.Info_set(info, key, "4");
        c_api.Info_set(info, "mpi_double_precision_size", "8");
        c_api.Info_set(info, "mpi_double_complex_supported", "true");
        const auto set = [&](const std::string& type, int size, bool supported) {
            const std::string key = "mpi_" + type + std::to_string(size) + "_supported";
            c_api.Info_set(info, key.c_str(), supported ? "true" : "false");
        };
        for (int power = 0; power < 5; ++power) {
            set("logical", 1 << power, shunt_fortran_has_size[0][power]);
            set("integer", 1 << power, shunt_fortran_has_size[1][power]);
            if (power == 0) continue;
            set("real", 1 << power, shunt_fortran_has_size[2][power]);
            set("complex", 2 << power, shunt_fortran_has_size[2][power]);
        }
        c_api.Abi_set_fortran_info(info);
    }
    c_api.Info_free(&info);
}

template <class Integer>
void register_booleans() {
    Integer is_true = 1, is_false = 0;
    int known = 0;
    c_api.Abi_get_fortran_booleans(sizeof(Integer), &is_true, &is_false, &known);
    if (!known) c_api.Abi_set_fortran_booleans(sizeof(Integer), &is_true, &is_false);
}

[[gnu::constructor]] void register_fortran() {
    const mpi::HiddenCalls hidden;
    register_sizes();
    register_booleans<std::int8_t>();
    register_booleans<std::int16_t>();
    register_booleans<std::int32_t>();
    register_booleans<std::int64_t>();
    if (shunt_fortran_has_size[0][4]) register_booleans<__int128>();
}

} // namespace
} // namespace shunt::fortran
