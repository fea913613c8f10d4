#include "cli/topoviz/palette.h"
#include "cli/topoviz/render.h"
#include "lib/base/format.h"
#include "page_parts.h"

namespace deepscale::topo {
namespace {

Json tile_json(const Tile& tile) {
  Json json = {
      {"name", tile.name}, {"state", state_name(tile.state)}, {"pods", tile.pods}, {"facts", tile.facts}};
  if (tile.rank >= 0) json.update({{"rank", tile.rank}, {"stage", tile.stage}});
  return json;
}

Json branch_json(const Branch& branch) {
  Json nodes = Json::array();
  Json children = Json::array();
  for (const Tile& tile : branch.tiles) nodes.push_back(tile_json(tile));
  for (const Branch& child : branch.children) children.push_back(branch_json(child));
  Json json = {{"name", branch.id.name},
               {"label", branch.id.label},
               {"tier", branch.tier},
               {"total", branch.nodes},
               {"free", branch.free},
               {"folded", branch.is_folded},
               {"ringsTurning", branch.rings_turning},
               {"ringsLeaving", branch.rings_leaving},
               {"ringTier", branch.ring_tier},
               {"otherEdgesLeaving", branch.other_edges_leaving}};
  json["nodes"] = std::move(nodes);
  json["children"] = std::move(children);
  return json;
}

}  // namespace

Json scene_json(const Scene& scene) {
  Json json = {
      {"title", scene.title}, {"summary", scene.summary}, {"findings", Json::array()}, {"job", scene.job}};
  for (const Finding& each : scene.findings) {
    json["findings"].push_back(
        {{"subject", each.subject}, {"verdict", each.verdict}, {"tier", each.tier}, {"stage", each.stage}});
  }
  json["tree"] = branch_json(scene.root);
  return json;
}

std::string html_page(const Scene& scene) {
  Json data = scene_json(scene);
  data["palette"] = {{"stages", kStageColours}, {"tiers", kTierColours}};
  std::string page = formatted("{}<style>\n{}</style>\n", kPageHtml, kPageCss);
  page += R"(<script id="scene" type="application/json">)";
  // Without "<", nothing in the data can end the element.
  for (const char letter : to_text(data)) page += letter == '<' ? "\\u003c" : std::string(1, letter);
  return page + "</script>\n<script>\n" + kPageJs + "</script>\n";
}

}  // namespace deepscale::topo
