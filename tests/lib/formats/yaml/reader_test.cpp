#include "lib/formats/yaml/reader.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>

#include "lib/base/error.h"

namespace deepscale {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

struct Reading {
  const char* yaml;  // what follows "v: "
  const char* json;
};

constexpr Reading kReadings[] = {
    {"[y, N, yes, Off, ON, true, oN, tRUE]", R"([true,false,true,false,true,true,"oN","tRUE"])"},
    {"[~, Null, nULL]", R"([null,null,"nULL"])"},
    {"", "null"},
    {"[010, 0o17, 08, 0x1F, -0X10, 0b101, +1, -0]", "[8,15,8,31,-16,5,1,0]"},
    {"[1_000, 1_, _1, .5_5, ._5]", R"([1000,1,"_1",0.55,"._5"])"},
    {"[1e-4, 5e8, 1.0, 1., .5, 1e18, 1e21]", "[0.0001,500000000,1,1,0.5,1000000000000000000,1e+21]"},
    {"[1e999, 1e-999, inf, +inf, 0x1p3, 0x, --1]", R"(["1e999",0,"inf","+inf","0x1p3","0x","--1"])"},
    {"[9223372036854775807, -9223372036854775808]", "[9223372036854775807,-9223372036854775808]"},
    {"1:30", R"("1:30")"},
    {"1,000", R"("1,000")"},
    {"2001-12-14T21:59:43Z", R"("2001-12-14T21:59:43Z")"},
    {R"(['1', "yes", 'it''s', "~", ''])", R"(["1","yes","it's","~",""])"},
    {R"("\_\N\xe9\u00e9")", "\"\u00a0\u0085\u00e9\u00e9\""},
    {R"([!!str 1, !!str ~, !!int "1", !!float 1, !!bool "yes", !mine 1, ! 1])",
     R"(["1","~",1,1,true,"1","1"])"},
    {"!!binary aGk=", R"("hi")"},
    {"{1: a, 1.5: b, yes: c, 0x10: d, 1e6: e}", R"({"1":"a","1.5":"b","16":"d","1e+06":"e","true":"c"})"},
    {"{a: 1, a: 2}", R"({"a":2})"},
    {"{a, b: }", R"({"a":null,"b":null})"},
    {"\n  ? a\n  b:\n  c:", R"({"a":null,"b":null,"c":null})"},
    {"{<<: {a: 1}, a: 2}", R"({"a":2})"},
    {"{a: 2, <<: {a: 1}}", R"({"a":1})"},
    {"{<<: [{a: 1}, {a: 2, b: 3}]}", R"({"a":1,"b":3})"},
    {R"({"<<": {a: 1}})", R"({"<<":{"a":1}})"},
    {"[&a {k: 1}, *a, &a {k: 2}, {<<: *a}]", R"([{"k":1},{"k":1},{"k":2},{"k":2}])"},
    {"[a#b, http://x:1, 2,] # c", R"(["a#b","http://x:1",2])"},
    {"|\n  1", R"("1\n")"},
    {"|\r\n  a\r\n  b\r\n", R"("a\nb\n")"},
    {">-\n  a\n  b\n\n  c\n", R"("a b\nc")"},
    {"caf\xE9", "\"caf\uFFFD\""},
    {"1\n...\n--- # c\n---\n", "1"},
};

struct Refusal {
  const char* yaml;
  const char* message;
};

constexpr Refusal kRefusals[] = {
    {".inf", "job.yaml:4:4: JSON has no infinity"},
    {"!!int 1.0", "job.yaml:4:4: '1.0' is not a !!int"},
    {"!!binary aGk", "job.yaml:4:4: a !!binary value must be base64"},
    {"\"a\nw: 1\n", "job.yaml:4:4: this quote is never closed"},
    {"&x 'a''\n", "job.yaml:4:7: this quote is never closed"},
    {"\u00e9: b", "job.yaml:4:5: ':' is not allowed here"},
    {"\n  a: 1\n  b:2\n", "job.yaml:6:3: expected 'key: value'"},
    {"\n  a: 1\n b: 2\n", "job.yaml:6:2: this text continues no list or mapping"},
    {"\n\ta: 1\n", "job.yaml:5:3: this line is indented with a tab"},
    {"\n  a:\u00a01\n  b: 2\n", "job.yaml:6:4: a no-break space"},
    {"[1,,2]", "job.yaml:4:7: a list item is missing"},
    {"[1", "job.yaml:5:1: expected ',' or ']'"},
    {"@a", "job.yaml:4:4: this character is special"},
    {"{{ name }}", "job.yaml:4:5: a key must not be a list or a mapping"},
    {"{~: a}", "job.yaml:4:5: a key must not be empty or null"},
    {"{<<: 1}", "job.yaml:4:9: '<<' needs a mapping"},
    {"*x", "job.yaml:4:4: the referenced anchor is not defined"},
    {"&a [*a]", "job.yaml:4:8: this alias is inside the value it refers to"},
    {"\x01", "job.yaml:4:4: the control character U+0001"},
    {"1\n--- a\n", "job.yaml:5:5: only a comment may follow '---'"},
    {"1\n---\n\nw: ]\n", "job.yaml:7:4: "},
};

std::string manifest(const std::string& value) {
  return "apiVersion: test/v1\nkind: Test\nmetadata: {name: a}\nv: " + value;
}

std::string json_manifest(const std::string& value) {
  return "{\n\t\"apiVersion\": \"test/v1\", \"kind\": \"Test\", \"metadata\": {\"name\": \"a\"},\n\t\"v\":" +
         value + "}";
}

// The field v as the real kubectl reads it, or nothing if kubectl refuses the file.
std::optional<std::string> kubectl_reads(const std::string& text) {
  const std::string path = testing::TempDir() + "yaml-test-" + std::to_string(getpid());
  std::ofstream(path) << text;
  const std::string command = "KUBECONFIG=/dev/null KUBERC=off kubectl label --local -f '" + path +
                              "' a=b -o json >'" + path + ".out' 2>&1";
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  std::optional<std::string> value;
  if (status == 0) value = Json::parse(std::ifstream(path + ".out")).at("v").dump();
  std::filesystem::remove(path);
  std::filesystem::remove(path + ".out");
  return value;
}

void expect_both_read(const std::string& text, const std::string& json) {
  SCOPED_TRACE(text);
  EXPECT_EQ(parse_yaml(text, "job.yaml").at("v").dump(), json);
  EXPECT_EQ(kubectl_reads(text), json);
}

std::string complaint(const std::string& text) {
  try {
    return "accepted as " + parse_yaml(text, "job.yaml").dump();
  } catch (const InputError& error) {
    return error.what();
  }
}

TEST(Yaml, ReadsWhatKubectlReads) {
  for (const Reading& each : kReadings) expect_both_read(manifest(each.yaml), each.json);
}

TEST(Yaml, RefusesWhatKubectlRefuses) {
  for (const Refusal& each : kRefusals) {
    EXPECT_THAT(complaint(manifest(each.yaml)), StartsWith(each.message));
    EXPECT_EQ(kubectl_reads(manifest(each.yaml)), std::nullopt) << each.yaml;
  }
}

TEST(Yaml, ReadsJsonAsKubectlDoes) {
  expect_both_read(json_manifest(R"([1.0, 5e8, 0.5, "\ud83d\ude00\/"])"),
                   "[1,500000000,0.5,\"\U0001F600/\"]");
  expect_both_read(json_manifest("[yes, 010,]"), "[true,8]");
}

TEST(Yaml, ReadsByteOrderMarksAsKubectlDoes) {
  expect_both_read("\xEF\xBB\xBF" + manifest("1"), "1");
  const std::string ascii = manifest("");
  std::string little;
  std::string big;
  for (const char16_t unit :
       u"\uFEFF" + std::u16string(ascii.begin(), ascii.end()) + u"\u00e9\U0001F600\r\n") {
    little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  expect_both_read(little, "\"\u00e9\U0001F600\"");
  expect_both_read(big, "\"\u00e9\U0001F600\"");
}

TEST(Yaml, DropsEmptyDocuments) {
  EXPECT_EQ(Json(parse_yaml_documents("---\n# c\n---\na: 1\n---\n---\nb: 2", "f")).dump(),
            R"([{"a":1},{"b":2}])");
  EXPECT_EQ(Json(parse_yaml_documents(R"({"a":1}{"b":2})", "f")).dump(), R"([{"a":1},{"b":2}])");
  EXPECT_TRUE(parse_yaml("", "f").is_null());
  EXPECT_TRUE(parse_yaml("# nothing\n", "f").is_null());
}

TEST(Yaml, DropsNoTextSilently) {
  EXPECT_THAT(complaint("a: 1\n---\nb: 2\n"), StartsWith("job.yaml:3:1: a second document"));
  EXPECT_THAT(complaint("  a: 1\nb: 2\n"), StartsWith("job.yaml:2:1: this text continues no"));
  EXPECT_THAT(complaint(","), StartsWith("job.yaml:1:1: "));
}

TEST(Yaml, RefusesAliasBombs) {
  std::string text = "- &a0 [x]\n";
  for (int level = 1; level < 40; ++level) {
    const std::string alias = "*a" + std::to_string(level - 1);
    text += "- &a" + std::to_string(level) + " [" + alias + ", " + alias + "]\n";
  }
  EXPECT_THAT(complaint(text), HasSubstr("aliases expand to more than"));
}

TEST(Yaml, LimitsOneValueAndNotTheDocument) {
  const std::string value(1 << 20, 'x');
  EXPECT_EQ(parse_yaml("- " + value + "\n- " + value + "\n- " + value, "f").size(), 3);
  EXPECT_THAT(complaint("- " + value + value + value), HasSubstr("runs on for more than 2 MiB"));
}

TEST(Yaml, RefusesAbsurdNesting) {
  const auto nested = [](size_t depth, const std::string& core) {
    return std::string(depth, '[') + core + std::string(depth, ']');
  };
  EXPECT_THAT(complaint(nested(100000, "")), HasSubstr("nest more than"));
  EXPECT_THAT(complaint(json_manifest(nested(100000, ""))), HasSubstr("nest more than"));
  EXPECT_THAT(complaint("a: &a " + nested(150, "") + "\nb: " + nested(150, "*a")),
              HasSubstr("nest more than"));
}

}  // namespace
}  // namespace deepscale
