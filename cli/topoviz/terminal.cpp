#include <algorithm>
#include <array>

#include "cli/topoviz/render.h"
#include "lib/base/format.h"
#include "lib/base/printable.h"
#include "lib/base/text.h"

namespace deepscale::topo {
namespace {

constexpr size_t kMostOnALine = 24;

/// "0-3, 8".
std::string ranges(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  std::vector<std::string> parts;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    parts.push_back(std::to_string(numbers[first]) + (last > first ? formatted("-{}", numbers[last]) : ""));
  }
  return shorten(join(parts, ", "), 60);
}

class Terminal {
 public:
  Terminal(const Scene& scene, bool in_colour)
      : scene_(scene), in_colour_(in_colour), names_nodes_(scene.root.nodes <= kMostNamed) {}

  std::string text() const {
    std::string text = formatted("{}  {}\n", paint(printable(scene_.title), "1"), scene_.summary);
    for (const Finding& finding : scene_.findings) {
      text +=
          formatted("  {:<9} {}\n", finding.subject, paint_tier(printable(finding.verdict), finding.tier));
    }
    text += "\n" + branch_lines(scene_.root, "");
    return names_nodes_ ? text : text + "\nrank (a number), s spare, . free, # busy, x unavailable\n";
  }

 private:
  std::string paint(const std::string& text, std::string_view code) const {
    return in_colour_ ? formatted("\x1b[{}m{}\x1b[0m", code, text) : text;
  }

  std::string paint_tier(const std::string& text, int tier) const {
    return paint(text, tier == 0 ? "32" : tier == 1 ? "33" : "1;31");
  }

  std::string paint_tile(const std::string& text, const Tile& tile) const {
    if (tile.rank >= 0) return paint(text, std::array{"1;34", "1;36", "1;35"}.at(tile.stage % 3));
    return paint(text, std::array{"", "34", "32", "2", "31"}.at(static_cast<size_t>(tile.state)));
  }

  std::string node_line(const Tile& tile) const {
    std::vector<std::string> words = {state_name(tile.state)};
    if (tile.rank >= 0) words = {formatted("rank {}, stage {}", tile.rank, tile.stage)};
    if (tile.state == Tile::State::kUnavailable) words = {tile.facts.front()};
    if (!tile.pods.empty()) words.push_back(shorten(join(tile.pods, " "), 60));
    return printable(tile.name) + "  " + paint_tile(printable(join(words, "  ")), tile);
  }

  /// A sign for each node, or a tally if there are too many.
  std::string row(const std::vector<const Tile*>& tiles) const {
    std::vector<std::string> signs;
    std::vector<int> ranks;
    for (const Tile* tile : tiles) {
      const std::string sign(1, " s.#x"[static_cast<size_t>(tile->state)]);
      signs.push_back(paint_tile(tile->rank >= 0 ? std::to_string(tile->rank) : sign, *tile));
      if (tile->rank >= 0) ranks.push_back(tile->rank);
    }
    if (tiles.size() <= kMostOnALine) return join(signs, " ");
    return ranks.empty() ? "" : "ranks " + ranges(ranks);
  }

  std::string branch_lines(const Branch& branch, const std::string& indent) const {
    std::string text = formatted("{}  {}", paint(printable(branch.id.name), "1"),
                                 paint(formatted("{}/{} free", branch.free, branch.nodes), "2"));
    if (!branch.rings_turning.empty()) {
      const char* noun = branch.rings_turning.size() == 1 ? "ring" : "rings";
      text += paint_tier(formatted("  crossed by {} {}", noun, ranges(branch.rings_turning)), branch.tier);
    }
    if (branch.is_folded || (!names_nodes_ && branch.children.empty())) {
      const std::string signs = row(branch.all_tiles());
      return text + (signs.empty() ? "" : "  " + signs) + "\n";
    }
    text += "\n";
    size_t left = branch.children.size() + (names_nodes_ ? branch.tiles.size() : 0);
    const auto fork = [&] { return indent + (--left == 0 ? "└─ " : "├─ "); };
    if (names_nodes_) {
      for (const Tile& tile : branch.tiles) text += fork() + node_line(tile) + "\n";
    } else if (!branch.tiles.empty()) {
      std::vector<const Tile*> own = branch.all_tiles();
      own.resize(branch.tiles.size());
      text += formatted("{}├─ {} with no further label  {}\n", indent, count_of(std::ssize(own), "node"),
                        row(own));
    }
    for (const Branch& child : branch.children) {
      text += fork();
      text += branch_lines(child, indent + (left == 0 ? "   " : "│  "));
    }
    return text;
  }

  const Scene& scene_;
  bool in_colour_;
  bool names_nodes_;
};

}  // namespace

std::string terminal_text(const Scene& scene, bool in_colour) { return Terminal(scene, in_colour).text(); }

}  // namespace deepscale::topo
