#include "trainer-image/runtime/parallel/mesh.h"

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "trainer-image/runtime/ops/choice.h"

namespace deepscale {
namespace {

Layout complete(Layout layout, int ranks) {
  const bool is_positive = std::min({layout.data, layout.tensor, layout.pipeline, layout.expert,
                                     layout.context, layout.virtual_stages}) >= 1;
  if (is_positive && layout.data == 1) layout.data = std::max(1, ranks / layout.ranks());
  if (!is_positive || layout.ranks() != ranks || layout.replicas() % layout.expert != 0) {
    throw InputError(formatted(
        "the layout (data {}, tensor {}, pipeline {}, context {}, expert {}) does not fit WORLD_SIZE {}: the "
        "first four must multiply to it, and expert must divide data * context",
        layout.data, layout.tensor, layout.pipeline, layout.context, layout.expert, ranks));
  }
  if (layout.virtual_stages > 1 && layout.pipeline == 1)
    throw InputError("the layout has virtual_stages, which need a pipeline of two stages or more");
  return layout;
}

}  // namespace

Mesh::Mesh(std::shared_ptr<World> joined, const Layout& wanted)
    : world(std::move(joined)),
      layout(complete(wanted, world->size())),
      at(coordinates_of(layout, world->rank())) {
  const int t = at.tensor;
  const int r = replica_at(layout, at);
  const int s = at.stage;
  const int replicas = layout.replicas();
  const int spread = layout.expert;
  // A group's color is the number of its first rank.
  const auto first = std::bind_front(rank_of_replica, layout);
  const auto form = std::bind_front(&World::form_group, world.get());
  everyone = world->form_host_group();
  operations = common_operations(world->operations(), everyone);
  tensor = form(first(0, r, s), t, layout.tensor);
  context = form(first(t, r - at.context, s), at.context, layout.context);
  data = form(first(t, 0, s), r, replicas);
  stage = layout.tensor == 1 ? data : form(first(0, 0, s), r * layout.tensor + t, replicas * layout.tensor);
  experts = form(first(t, r - r % spread, s), r % spread, spread);
  same_expert = spread == 1 ? data : form(first(t, r % spread, s), r / spread, replicas / spread);
  same_whole_expert = layout.tensor == 1 ? same_expert
                      : spread == 1      ? stage
                                         : form(first(0, r % spread, s), r / spread * layout.tensor + t,
                                                replicas / spread * layout.tensor);
  downstream = form(first(t, r, 0), s, layout.pipeline);
  upstream = form(first(t, r, 0), s, layout.pipeline);
  pipeline_on_host = world->form_group_on_host(first(t, r, 0), s, layout.pipeline);
  const auto form_ends = [&] {
    return form(first(t, r, 0), is_first_stage() ? 0 : 1, is_first_stage() != is_last_stage() ? 2 : 1);
  };
  ends = form_ends();
  if (layout.virtual_stages == 1) return;
  last_to_first = form_ends();
  first_to_last = form_ends();
}

}  // namespace deepscale
