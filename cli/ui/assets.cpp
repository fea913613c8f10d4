#include "cli/ui/assets.h"

#include <array>

// Defines `name` as the file's text. Assets.cmake gives the folders.
#define EMBED(name, file)                                                             \
  asm(".pushsection .rodata\n" #name ": .incbin \"" file "\"\n.byte 0\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char name[]  // NOLINT(bugprone-macro-parentheses)

EMBED(deepscale_index_html, PAGE_DIR "/index.html");
EMBED(deepscale_page_css, PAGE_DIR "/page.css");
EMBED(deepscale_main_js, PAGE_DIR "/main.js");
EMBED(deepscale_common_js, PAGE_DIR "/common.js");
EMBED(deepscale_job_js, PAGE_DIR "/job.js");
EMBED(deepscale_charts_js, PAGE_DIR "/charts.js");
EMBED(deepscale_log_js, PAGE_DIR "/log.js");
EMBED(deepscale_icon_svg, PAGE_DIR "/icon.svg");
EMBED(deepscale_uplot_js, UPLOT_DIR "/uPlot.iife.js");
EMBED(deepscale_uplot_css, UPLOT_DIR "/uPlot.min.css");

namespace deepscale::jobs {

std::span<const Asset> assets() {
  constexpr const char* kScript = "text/javascript; charset=utf-8";
  constexpr const char* kStyle = "text/css; charset=utf-8";
  static constexpr auto kAssets =
      std::to_array<Asset>({{"/", "text/html; charset=utf-8", deepscale_index_html},
                            {"/page.css", kStyle, deepscale_page_css},
                            {"/main.js", kScript, deepscale_main_js},
                            {"/common.js", kScript, deepscale_common_js},
                            {"/job.js", kScript, deepscale_job_js},
                            {"/charts.js", kScript, deepscale_charts_js},
                            {"/log.js", kScript, deepscale_log_js},
                            {"/icon.svg", "image/svg+xml", deepscale_icon_svg},
                            {"/uplot.js", kScript, deepscale_uplot_js},
                            {"/uplot.css", kStyle, deepscale_uplot_css}});
  return kAssets;
}

}  // namespace deepscale::jobs
