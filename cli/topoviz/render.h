#pragma once

// The ways to draw a scene. Names and labels stay text in each, whatever they hold.

#include "cli/topoviz/scene.h"

namespace deepscale::topo {

std::string terminal_text(const Scene& scene, bool in_colour);

std::string svg_image(const Scene& scene);

Json scene_json(const Scene& scene);

/// One file, which draws `scene_json` and loads nothing.
std::string html_page(const Scene& scene);

}  // namespace deepscale::topo
