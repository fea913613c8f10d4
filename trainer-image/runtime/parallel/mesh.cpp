#include "trainer-image/runtime/parallel/mesh.h"

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "trainer-image/runtime/ops/choice.h"

namespace deepscale {
namespace {

Layout complete(Layout layout, int ranks) {
  const bool is_positive = std::min({layout.data, layout.tensor, layout.pipeline, layout.expert}) >= 1;
  if (is_positive && layout.data == 1) layout.data = std::max(1, ranks / layout.ranks());
  if (!is_positive || layout.ranks() != ranks || layout.data % layout.expert != 0) {
    throw InputError(
        formatted("the layout (data {}, tensor {}, pipeline {}, expert {}) does not fit WORLD_SIZE {}: the "
                  "first three must multiply to it, and expert must divide data",
                  layout.data, layout.tensor, layout.pipeline, layout.expert, ranks));
  }
  return layout;
}

}  // namespace

Mesh::Mesh(std::shared_ptr<World> joined, const Layout& wanted)
    : world(std::move(joined)),
      layout(complete(wanted, world->size())),
      at(coordinates_of(layout, world->rank())) {
  // A group's color is the number of its first rank.
  const auto form = [&](const Coordinates& first, int rank, int size) {
    return world->form_group(rank_at(layout, first), rank, size);
  };
  const auto [t, d, s] = at;
  const int spread = layout.expert;
  everyone = world->form_host_group();
  operations = common_operations(world->operations(), everyone);
  tensor = form({0, d, s}, t, layout.tensor);
  data = form({t, 0, s}, d, layout.data);
  stage = layout.tensor == 1 ? data : form({0, 0, s}, d * layout.tensor + t, layout.data * layout.tensor);
  experts = form({t, d - d % spread, s}, d % spread, spread);
  same_expert = spread == 1 ? data : form({t, d % spread, s}, d / spread, layout.data / spread);
  same_whole_expert = layout.tensor == 1 ? same_expert
                      : spread == 1      ? stage
                                         : form({0, d % spread, s}, d / spread * layout.tensor + t,
                                                layout.data / spread * layout.tensor);
  downstream = form({t, d, 0}, s, layout.pipeline);
  upstream = form({t, d, 0}, s, layout.pipeline);
  pipeline_on_host = world->form_group_on_host(rank_at(layout, {t, d, 0}), s, layout.pipeline);
  ends = form({t, d, 0}, is_first_stage() ? 0 : 1, is_first_stage() != is_last_stage() ? 2 : 1);
}

}  // namespace deepscale
