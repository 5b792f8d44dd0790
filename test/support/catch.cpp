#define CATCH_CONFIG_RUNNER
#include "test/support/catch.hpp"

int shunt::test::run_catch(int argc, char** argv) {
    return Catch::Session().run(argc, argv) == 0 ? 0 : 1;
}
