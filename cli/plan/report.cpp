#include "cli/plan/report.h"

#include <algorithm>
#include <cmath>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/planner/search.h"
#include "lib/planner/units.h"
#include "lib/training/fit.h"

namespace deepscale::cli {
namespace {

using planner::abbreviated;
using planner::duration_text;
using planner::Estimate;
using planner::gibibytes;

int64_t whole_bytes(double bytes) { return std::llround(std::min(bytes, 1e18)); }

std::string_view precision_text(const planner::Workload& work) {
  return work.precision == Precision::kFp32 ? "fp32" : work.precision == Precision::kFp16 ? "fp16" : "bf16";
}

std::array<std::pair<const char*, double>, 5> memory_parts(const planner::Memory& memory) {
  return {{{"parameters", memory.parameters},
           {"gradients", memory.gradients},
           {"optimizer", memory.optimizer},
           {"activations", memory.activations},
           {"buffers", memory.buffers}}};
}

planner::Outlook outlook_for(const Question& question, const Estimate& estimate) {
  return planner::outlook_of(question.model, estimate, question.hardware, question.reliability,
                             question.every_steps);
}

/// The edit of the question's file that selects `work`.
std::string edit_text(const Question& question, const planner::Workload& work) {
  if (!question.is_from_dlcalc) return planner::settings_text(work);
  const Layout& layout = work.layout;
  std::string text = formatted("tp: {}, pp: {}, dp: {}", layout.tensor, layout.pipeline, layout.data);
  if (question.model.config().mixture.experts > 0) text += formatted(", ep: {}", layout.expert);
  if (layout.context != question.work.layout.context) text += formatted(", cp: {}", layout.context);
  if (layout.virtual_stages != question.work.layout.virtual_stages)
    text += formatted(", vpp: {}", layout.virtual_stages);
  text += formatted(", zero_level: {}, microbatch_sz: {}", work.zero.stage, work.micro_batch_size);
  if (work.recompute != question.work.recompute)
    text += formatted(", activation_checkpointing_type: {}", work.recompute ? "full" : "none");
  return text;
}

std::string remedy_for(const Question& question) {
  if (!question.is_from_dlcalc) return planner::remedy(question.model, question.work, question.hardware);
  const std::vector<Estimate> found = planner::search(question.model, question.work, question.hardware);
  return found.empty() ? "No layout fits on so few devices. Raise dp or pp, or choose a larger node_type"
                       : "This fits: " + edit_text(question, found.front().work);
}

Json question_json(const Question& question) {
  return {{"parameters", question.model.parameters()},
          {"activeParameters", question.model.active_parameters()},
          {"hardware", question.hardware.name},
          {"engine", question.work.engine.name},
          {"nodes", question.work.nodes()},
          {"ranks", question.work.layout.ranks()},
          {"sequenceLength", question.work.sequence_length},
          {"precision", precision_text(planner::on_hardware(question.work, question.hardware))},
          {"notes", question.notes}};
}

Json estimate_json(const Question& question, const Estimate& estimate) {
  const planner::Workload& work = estimate.work;
  const planner::Outlook outlook = outlook_for(question, estimate);
  const std::optional<double> weight = planner::pipeline_weight(question.model, work);
  Json memory;
  int64_t total = 0;
  for (const auto& [name, bytes] : memory_parts(estimate.memory)) {
    memory[name] = whole_bytes(bytes);
    total += whole_bytes(bytes);
  }
  memory["total"] = total;
  Json seconds;
  for (const auto& part : estimate.timing.parts()) seconds[std::string(part.key)] = part.seconds;
  return {{"parallelism", parallelism_of(work.layout)},
          {"dataParallel", work.layout.data},
          {"microBatchSize", work.micro_batch_size},
          {"zeroStage", work.zero.stage},
          {"recompute", work.recompute},
          {"fits", estimate.fits()},
          {"memoryBytes", memory},
          {"capacityBytes", whole_bytes(estimate.capacity)},
          {"hostMemoryBytes", whole_bytes(estimate.memory.host)},
          {"stepSeconds", estimate.timing.total()},
          {"stepSecondsByPart", seconds},
          {"limit", estimate.limit().key},
          {"tokensPerSecond", estimate.tokens_per_second()},
          {"tokensPerSecondPerGpu", estimate.tokens_per_second() / work.layout.ranks()},
          {"mfu", estimate.mfu},
          {"pipelineBubble", estimate.pipeline_bubble()},
          {"pipelineWeight", weight ? Json(*weight) : Json()},
          {"checkpoint",
           {{"bytes", whole_bytes(planner::checkpoint_bytes(question.model, question.work))},
            {"saveSeconds", outlook.save_seconds},
            {"pauseSeconds", outlook.pause_seconds},
            {"everySteps", outlook.every_steps},
            {"recommendedEverySteps", outlook.best_every_steps},
            {"recommendedGoodput", outlook.best_goodput}}},
          {"memoryCopy",
           {{"enabled", estimate.memory.copies > 0},
            {"bytesPerNode", whole_bytes(estimate.memory.copies)},
            {"seconds", outlook.copy_seconds}}},
          {"secondsBetweenFailures", outlook.seconds_between_failures},
          {"goodput", outlook.goodput},
          {"tokensPerDay", outlook.tokens_per_day},
          {"daysToFinish", outlook.days ? Json(*outlook.days) : Json()}};
}

/// A line with a bar that is full at `whole`, and ends in an arrow beyond it.
std::string bar_line(std::string_view name, const std::string& amount, double value, double whole) {
  constexpr int kWidth = 40;
  const auto filled = static_cast<size_t>(std::lround(std::min(value / whole, 1.0) * kWidth));
  return formatted("  {:<17}{:>11} {:>4.0f}%  |{:<{}}{}\n", name, amount, 100 * value / whole,
                   std::string(filled, '#'), kWidth, value > whole ? '>' : '|');
}

std::string heading_text(const Question& question) {
  const planner::Workload work = planner::on_hardware(question.work, question.hardware);
  const ModelBlocks& model = question.model;
  const std::string active = model.active_parameters() < model.parameters()
                                 ? formatted(" ({} active)", abbreviated(model.active_parameters()))
                                 : "";
  std::string text =
      formatted("{} parameters{} in {}, {} of {} tokens a step\n{} of {} with {} each on {}; engine {}\n",
                abbreviated(model.parameters()), active, precision_text(work),
                count_of(work.global_batch_size, "sequence"), work.sequence_length,
                count_of(work.nodes(), "node"), question.hardware.name, count_of(work.slots_per_node, "rank"),
                question.hardware.device, work.engine.name);
  for (const std::string& note : question.notes) text += "note: " + note + "\n";
  return text;
}

std::string layout_text(const planner::Workload& work) {
  const Layout& layout = work.layout;
  std::string text =
      formatted("tensor {}, pipeline {}, data {}", layout.tensor, layout.pipeline, layout.data);
  for (const auto& [name, degree] : {std::pair{"expert", layout.expert},
                                     {"context", layout.context},
                                     {"virtual stages", layout.virtual_stages},
                                     {"data centres", work.sites.count}}) {
    if (degree > 1) text += formatted(", {} {}", name, degree);
  }
  return formatted("{}; ZeRO {}{}{}; micro-batch {}, {:.0f} in a step\n", text, work.zero.stage,
                   work.zero.offload_optimizer || work.zero.offload_parameters ? " with offload" : "",
                   work.recompute ? ", recompute" : "", work.micro_batch_size, work.accumulation());
}

std::string memory_text(const Question& question, const Estimate& estimate) {
  const planner::Memory& memory = estimate.memory;
  std::string text =
      formatted("Memory of the fullest rank{}, against its {}\n",
                estimate.work.layout.pipeline > 1 ? formatted(" (stage {})", memory.stage) : "",
                gibibytes(estimate.capacity));
  for (const auto& [name, bytes] : memory_parts(memory))
    text += bar_line(name, gibibytes(bytes), bytes, estimate.capacity);
  text += bar_line("total", gibibytes(memory.total()), memory.total(), estimate.capacity);
  if (memory.host > 0)
    text += bar_line("host, each node", gibibytes(estimate.host_need()), estimate.host_need(),
                     estimate.host_capacity);
  if (estimate.fits())
    return text + formatted("It fits, with {} to spare.\n", gibibytes(estimate.usable - memory.total()));
  const std::string cause = estimate.fits_device()
                                ? formatted("the host has {}", gibibytes(estimate.host_capacity))
                                : formatted("tensors can have about {}", gibibytes(estimate.usable));
  return text + formatted("It does not fit: {}.\n{}\n", cause, remedy_for(question));
}

std::string timing_text(const Estimate& estimate) {
  const double step = estimate.timing.total();
  std::string text =
      formatted("A step takes {}: {} tokens a second, {:.0f} on each rank, MFU {:.1f}%\n",
                duration_text(step), abbreviated(estimate.tokens_per_second()),
                estimate.tokens_per_second() / estimate.work.layout.ranks(), 100 * estimate.mfu);
  for (const auto& part : estimate.timing.parts()) {
    if (part.seconds >= step / 2000)
      text += bar_line(part.name, duration_text(part.seconds), part.seconds, step);
  }
  return text;
}

std::string outlook_text(const Question& question, const Estimate& estimate) {
  const planner::Outlook outlook = outlook_for(question, estimate);
  std::string text;
  if (estimate.memory.copies > 0) {
    text = formatted(
        "Each step is copied to the agents' memory, which takes {} of each node and {} behind the "
        "training.\n",
        gibibytes(estimate.memory.copies), duration_text(outlook.copy_seconds));
  } else if (estimate.work.memory_copy == MemoryCopy::kAuto && estimate.work.engine.saves_behind) {
    text = "The hosts have no room for a copy of each step, so a failure goes back to the last checkpoint.\n";
  }
  text += formatted(
      "A checkpoint is {}; it takes {} to write, and pauses training for {}. The job meets a failure about "
      "every {}.\n"
      "Recommended: a checkpoint every {} ({}), for a goodput of {:.1f}%\n",
      gibibytes(planner::checkpoint_bytes(question.model, question.work)),
      duration_text(outlook.save_seconds), duration_text(outlook.pause_seconds),
      duration_text(outlook.seconds_between_failures), count_of(outlook.best_every_steps, "step"),
      duration_text(outlook.best_every_steps * estimate.timing.total()), 100 * outlook.best_goodput);
  text +=
      formatted("With one every {}: goodput {:.1f}%, {} tokens a day", count_of(outlook.every_steps, "step"),
                100 * outlook.goodput, abbreviated(outlook.tokens_per_day));
  if (outlook.days) {
    text += formatted(", {} to finish {}", duration_text(*outlook.days * planner::kSecondsPerDay),
                      count_of(estimate.work.steps, "step"));
  }
  return text + "\n";
}

}  // namespace

Json plan_json(const Question& question) {
  const Estimate estimate = planner::estimate(question.model, question.work, question.hardware);
  Json answer = question_json(question);
  answer.update(estimate_json(question, estimate));
  if (!estimate.fits()) answer["remedy"] = remedy_for(question);
  return answer;
}

std::string plan_text(const Question& question) {
  const Estimate estimate = planner::estimate(question.model, question.work, question.hardware);
  return join({heading_text(question) + layout_text(estimate.work), memory_text(question, estimate),
               timing_text(estimate), outlook_text(question, estimate)},
              "\n");
}

Json search_json(const Question& question, const std::vector<Estimate>& found) {
  Json answer = question_json(question);
  answer["fits"] = !found.empty();
  answer["layouts"] = Json::array();
  for (const Estimate& estimate : found) answer["layouts"].push_back(estimate_json(question, estimate));
  if (found.empty()) answer["remedy"] = remedy_for(question);
  return answer;
}

std::string search_text(const Question& question, const std::vector<Estimate>& found) {
  std::string text = heading_text(question) + "\n";
  if (found.empty()) return text + "Nothing fits with the job's settings.\n" + remedy_for(question) + "\n";
  text +=
      "TENSOR  PIPELINE  VIRTUAL  CONTEXT  EXPERT   DATA  MICRO  ZERO  RECOMPUTE     MEMORY       STEP    "
      "MFU  LIMIT\n";
  for (const Estimate& estimate : found) {
    const planner::Workload& work = estimate.work;
    const double step = estimate.timing.total();
    const auto share = [&](const planner::Timing::Part& part) {
      return formatted("{} {:.0f}%", part.name, 100 * part.seconds / step);
    };
    const std::string next =
        estimate.limit().key == "compute" ? ", then " + share(estimate.largest_overhead()) : "";
    text += formatted("{:>6}{:>10}{:>9}{:>9}{:>8}{:>7}{:>7}{:>6}{:>11}{:>11}{:>11}{:>6.1f}%  {}{}\n",
                      work.layout.tensor, work.layout.pipeline, work.layout.virtual_stages,
                      work.layout.context, work.layout.expert, work.layout.data, work.micro_batch_size,
                      work.zero.stage, work.recompute ? "yes" : "no", gibibytes(estimate.memory.total()),
                      duration_text(step), 100 * estimate.mfu, share(estimate.limit()), next);
  }
  return text + "\nThe fastest: " + edit_text(question, found.front().work) + "\n";
}

}  // namespace deepscale::cli
