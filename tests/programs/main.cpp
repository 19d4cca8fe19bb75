#include <gtest/gtest.h>

#include "tests/programs/site.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  try {
    dscuda::test::backend();
    dscuda::test::register_program_tests();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
  return RUN_ALL_TESTS();
}
