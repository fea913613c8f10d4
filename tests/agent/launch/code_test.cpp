#include "trainer-image/agent/launch/code.h"

#include <gtest/gtest.h>

#include "lib/process/scratch_folder.h"

namespace deepscale::agent {
namespace {

class Code : public testing::Test {
 protected:
  static void write(const fs::path& file, std::string_view text) {
    fs::create_directories(file.parent_path());
    replace_file(file, text);
  }

  void unpack() const { unpack_code(mount, folder, volume); }

  ScratchFolder scratch{fs::temp_directory_path()};
  fs::path mount = scratch.path() / "mount";
  fs::path volume = scratch.path() / "volume";
  fs::path folder = volume / "runs/job/code";
};

TEST_F(Code, ReplacesAnEarlierJobsAndKeepsWhatThatWrote) {
  for (const char* name : {"main.sh", "edited", "lib/deleted.py"}) write(mount / name, "1");
  unpack();
  write(folder / "lib/result", "kept");
  fs::remove_all(mount / "lib");
  write(mount / "edited", "2");
  fs::permissions(mount / "main.sh", fs::perms::owner_exec, fs::perm_options::add);
  unpack();
  EXPECT_EQ(fs::status(folder / "main.sh").permissions() & fs::perms::owner_exec, fs::perms::owner_exec);
  EXPECT_EQ(read_file(folder / "edited"), "2");
  EXPECT_FALSE(fs::exists(folder / "lib/deleted.py"));
  EXPECT_EQ(read_file(folder / "lib/result"), "kept");
}

TEST_F(Code, LinksToTheVolumeWithoutALoopAndNeverWritesThroughALink) {
  write(mount / "main.py", "");
  write(volume / "data/text", "mine");
  unpack();
  EXPECT_EQ(read_file(folder / "data/text"), "mine");
  EXPECT_FALSE(fs::exists(folder / "runs"));
  write(mount / "data/text", "shipped");
  unpack();
  EXPECT_EQ(read_file(folder / "data/text"), "shipped");
  EXPECT_EQ(read_file(volume / "data/text"), "mine");
}

}  // namespace
}  // namespace deepscale::agent
