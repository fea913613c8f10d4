#include <algorithm>

#include "cli/topoviz/palette.h"
#include "cli/topoviz/render.h"
#include "lib/base/format.h"
#include "lib/base/printable.h"
#include "lib/base/text.h"

namespace deepscale::topo {
namespace {

constexpr int kMargin = 24;
constexpr int kLeastWidth = 860;
constexpr int kSwitchWidth = 150;
constexpr int kWireLength = 44;
constexpr int kLongestRow = 730;
constexpr int kLetterWidth = 7;
constexpr size_t kMostInARow = 72;

struct TileSize {
  int width;
  int height;
  int gap;
};
constexpr TileSize kNamed{112, 42, 8};
constexpr TileSize kNumbered{32, 22, 3};
constexpr TileSize kDense{8, 10, 1};

constexpr const char* kStyle =
    "text{font:12px system-ui,'DejaVu Sans',sans-serif;fill:#0f172a}path{fill:none}"
    ".title{font-size:22px}.title,.bold{font-weight:600}.quiet{fill:#475569}.mid text{text-anchor:middle}"
    ".rank text{fill:#fff}.spare rect{fill:#fff;stroke:#2563eb;stroke-dasharray:4 2}"
    ".free rect{fill:#dcfce7;stroke:#86efac}.busy rect{fill:#cbd5e1}.unavailable rect{fill:#fecdd3}"
    ".idle{stroke:#cbd5e1;stroke-width:1.5}.other{stroke:#475569;stroke-width:2;stroke-dasharray:5 3}"
    ".ring{stroke-width:3.5}";

std::string label(int x, int y, std::string_view style, std::string_view words) {
  return formatted(R"(<text x="{}" y="{}" class="{}">{}</text>)", x, y, style, xml_text(words));
}

std::string box(int x, int y, int width, int height, const std::string& attributes) {
  return formatted(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="{}" {}/>)", x, y, width, height,
                   std::min(7, height / 5), attributes);
}

std::string dot(int x, int y, int stage) {
  return formatted(R"(<circle cx="{}" cy="{}" r="5" fill="{}"/>)", x, y,
                   stage < 0 ? "#64748b" : stage_colour(stage));
}

std::string alarmed(int tier) {
  return formatted(R"(stroke="{0}" fill="{0}" fill-opacity="0.08" stroke-width="1.5")", tier_colour(tier));
}

std::string ring_wire(int tier) { return formatted(R"(class="ring" stroke="{}")", tier_colour(tier)); }

/// Draws from the top down.
class Canvas {
 public:
  explicit Canvas(const Scene& scene) : scene_(scene) {}

  std::string draw() {
    shapes_ +=
        label(kMargin, 40, "title", shorten(scene_.title, 60)) + label(kMargin, 62, "quiet", scene_.summary);
    draw_findings();
    draw_branch(scene_.root, kMargin);
    draw_legend();
    return formatted(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)"
        "\n<style>{2}</style><rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{3}{4}{5}</svg>\n",
        width_, y_, kStyle, wires_, ring_wires_, shapes_);
  }

 private:
  void draw_findings() {
    int x = kMargin;
    for (const Finding& finding : scene_.findings) {
      const int subject_width = static_cast<int>(finding.subject.size()) * kLetterWidth + 34;
      const int width =
          subject_width + static_cast<int>(printable(finding.verdict).size()) * kLetterWidth + 4;
      if (x > kMargin && x + width > kLeastWidth - kMargin) {
        x = kMargin;
        y_ += 36;
      }
      shapes_ += box(x, y_, width, 28, alarmed(finding.tier)) + dot(x + 14, y_ + 14, finding.stage) +
                 label(x + 26, y_ + 18, "bold", finding.subject) +
                 label(x + subject_width, y_ + 18, "", finding.verdict) + "\n";
      x += width + 8;
    }
    if (!scene_.findings.empty()) y_ += 46;
  }

  void draw_tile(const Tile& tile, int x, int y, const TileSize& size) {
    const std::string role = tile.rank >= 0 ? formatted("rank {}", tile.rank) : state_name(tile.state);
    shapes_ += formatted(R"(<g class="mid {}"><title>{}</title>)", state_name(tile.state),
                         xml_text(formatted("{}: {} {}", tile.name, role, join(tile.pods, " "))));
    shapes_ += box(x, y, size.width, size.height,
                   tile.rank >= 0 ? formatted(R"(fill="{}")", stage_colour(tile.stage)) : "");
    const int middle = x + size.width / 2;
    if (&size == &kNamed)
      shapes_ += label(middle, y + 18, "bold", shorten(tile.name, 12)) + label(middle, y + 33, "", role);
    if (&size == &kNumbered && tile.rank >= 0)
      shapes_ += label(middle, y + 15, "", std::to_string(tile.rank));
    shapes_ += "</g>\n";
  }

  /// Returns the row's middle.
  int draw_row(const std::vector<const Tile*>& tiles, int x, bool is_folded) {
    const TileSize& size = is_folded || tiles.size() > kMostInARow ? kDense
                           : scene_.root.nodes <= kMostNamed       ? kNamed
                                                                   : kNumbered;
    const int count = static_cast<int>(tiles.size());
    const int columns = std::min(count, kLongestRow / (size.width + size.gap));
    const int height = (count + columns - 1) / columns * (size.height + size.gap) - size.gap;
    const int row_height = std::max(height, 24) + std::max(size.gap, 5);
    const int top = y_ + (row_height - height) / 2;
    for (int index = 0; index < count; ++index) {
      draw_tile(*tiles[index], x + index % columns * (size.width + size.gap),
                top + index / columns * (size.height + size.gap), size);
    }
    width_ = std::max(width_, x + columns * (size.width + size.gap) + kMargin);
    y_ += row_height;
    return top + height / 2;
  }

  void draw_wire(int x, int from, int to, const Branch& child) {
    const bool has_ring = !child.rings_leaving.empty();
    const std::string style = has_ring                        ? ring_wire(child.ring_tier)
                              : child.other_edges_leaving > 0 ? R"(class="other")"
                                                              : R"(class="idle")";
    (has_ring ? ring_wires_ : wires_) +=
        formatted("<path d=\"M{0} {1}c26 0 14 {2} {3} {2}\" {4}/>\n", x, from, to - from, kWireLength, style);
  }

  void draw_switch(const Branch& branch, int x, int middle) {
    const int rings = std::min<int>(branch.rings_turning.size(), 12);
    shapes_ +=
        formatted("<g><title>{}</title>", xml_text(formatted("{} {}: {} of {} free", branch.id.label,
                                                             branch.id.name, branch.free, branch.nodes)));
    shapes_ += box(x, middle - 12, kSwitchWidth, 24,
                   rings > 0 ? alarmed(branch.tier) : R"(fill="#f8fafc" stroke="#cbd5e1")");
    shapes_ += label(x + 8, middle + 4, "bold", shorten(branch.id.name, 15));
    for (int index = 0; index < rings; ++index) {
      shapes_ += dot(x + kSwitchWidth - 12 * (rings - index), middle - 11, branch.rings_turning[index]);
    }
    shapes_ += "</g>\n";
  }

  /// Returns the height at which its switch is.
  int draw_branch(const Branch& branch, int x) {
    const int right = x + kSwitchWidth;
    std::vector<const Tile*> tiles = branch.all_tiles();
    int middle = 0;
    if (branch.is_folded || branch.children.empty()) {
      middle = draw_row(tiles, right + 12, branch.is_folded);
    } else {
      const Branch unlabelled;
      std::vector<std::pair<int, const Branch*>> ends;
      tiles.resize(branch.tiles.size());
      if (!tiles.empty()) ends.emplace_back(draw_row(tiles, right + kWireLength, false), &unlabelled);
      for (const Branch& child : branch.children)
        ends.emplace_back(draw_branch(child, right + kWireLength), &child);
      middle = (ends.front().first + ends.back().first) / 2;
      for (const auto& [end, child] : ends) draw_wire(right, middle, end, *child);
    }
    draw_switch(branch, x, middle);
    return middle;
  }

  void draw_legend() {
    y_ += 26;
    int x = kMargin;
    const auto explain = [&](int offset, std::string_view words) {
      shapes_ += label(x + offset, y_ + 4, "quiet", words) + "\n";
      x += offset + static_cast<int>(words.size()) * kLetterWidth + 12;
    };
    const bool has_job = !scene_.job.is_null();
    using enum Tile::State;
    for (const Tile::State state : {kRank, kSpare, kFree, kBusy, kUnavailable}) {
      if (!has_job && state < kFree) continue;
      shapes_ += formatted(R"(<g class="{}" fill="{}">{}</g>)", state_name(state), stage_colour(0),
                           box(x, y_ - 7, 14, 14, ""));
      explain(20, state_name(state));
    }
    for (const auto& [style, words] :
         {std::pair<std::string, const char*>(ring_wire(1), "ring climbs 1 tier"),
          {ring_wire(2), "2 or more"},
          {R"(class="other")", "pipeline or tensor"}}) {
      if (!has_job) break;
      shapes_ += formatted(R"(<path d="M{} {}h22" {}/>)", x, y_, style);
      explain(28, words);
    }
    y_ += kMargin;
  }

  const Scene& scene_;
  int y_ = 78;
  int width_ = kLeastWidth;
  std::string wires_;  // the three layers, lowest first
  std::string ring_wires_;
  std::string shapes_;
};

}  // namespace

std::string svg_image(const Scene& scene) { return Canvas(scene).draw(); }

}  // namespace deepscale::topo
