// A private copy of the client over the recording core.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

namespace dscuda::loader {

class Installation : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Runs a shell script in the folder and returns its output, both streams, then "exit N" if it failed.
  // The folder holds client/ and the files of data/. The script has nvcc and dscudacpp on its PATH,
  // NVIDIA's libraries in $NVIDIA, and `through COMMAND`, which runs a command as dscudactl does.
  std::string run(const std::string& script) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace dscuda::loader
