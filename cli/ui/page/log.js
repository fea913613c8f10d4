// The log: its last lines, then what follows. The server searches, so a search covers all of it.

import { ask, element, empty, having, moment, notice } from "./common.js";

const MOST_LINES = 2000;

function highlighted(text, search) {
  if (!search) return [text];
  const pattern = new RegExp(`(${search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  return text.split(pattern).map((part, index) => (index % 2 ? element("mark", part) : part));
}

function row(line, search) {
  return element(line.gap ? "div.line.gap" : "div.line", element("span.time", moment(line.time)), element("span.rank", line.rank ?? "–"),
    element("span.text", ...highlighted(line.text, search)));
}

export function showLog(panel, context, signal) {
  const field = (name, properties) => having(element(`input.${name}`), { ariaLabel: properties.placeholder, ...properties });
  const search = field("search", { type: "search", placeholder: "Search the log" });
  const rank = field("rank-filter", { type: "number", min: 0, placeholder: "Any rank" });
  const attempt = field("attempt-filter", { type: "number", min: 1, placeholder: "Any attempt" });
  const [trouble, remark, count] = [notice("warning"), notice("message"), element("span.count")];
  const lines = having(element("div.lines", empty("Reading…")), { tabIndex: 0 });
  panel.append(trouble, remark, element("section.card.log", element("header", search, rank, attempt, count), lines));

  const newReading = () => ({
    query: { search: search.value, rank: rank.valueAsNumber, attempt: attempt.valueAsNumber, lastLines: MOST_LINES },
    attempt: 0,
  });
  let reading = newReading();

  function append(page) {
    const isFirst = !reading.query.cursor;
    const isAtEnd = isFirst || lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
    if (isFirst || !lines.querySelector(".line")) lines.replaceChildren();
    for (const line of (page.lines ?? []).slice(-MOST_LINES)) {
      if (line.attempt > reading.attempt) lines.append(element("div.attempt", `Attempt ${(reading.attempt = line.attempt)}`));
      lines.append(row(line, reading.query.search));
    }
    const rows = lines.querySelectorAll(".line");
    // While someone reads further up, more is kept, so that the lines do not move.
    const excess = Math.max(0, rows.length - MOST_LINES * (isAtEnd ? 1 : 5));
    for (const old of [...rows].slice(0, excess)) old.remove();
    const shown = rows.length - excess;
    const isFiltered = [search, rank, attempt].some((input) => input.value);
    if (!shown) lines.append(empty(isFiltered ? "No line matches." : "Nothing has been printed yet."));
    count.textContent = `${shown >= MOST_LINES ? "the last " : ""}${shown} line${shown === 1 ? "" : "s"}`;
    remark.textContent = page.note ?? "";
    if (isAtEnd) lines.scrollTop = lines.scrollHeight;
  }

  const reread = context.pollOutput(signal, trouble, async () => {
    const asked = reading;
    const page = await ask("logs", context.id, signal, asked.query);
    if (asked !== reading) return;
    append(page);
    reading.query.cursor = page.cursor;
    if (!page.more) return;
    reading = newReading(); // the ranks print faster than a page can show, so skip to the end
    reread();
  });

  let typing;
  for (const input of [search, rank, attempt]) {
    input.oninput = () => {
      clearTimeout(typing);
      typing = setTimeout(() => {
        reading = newReading();
        reread();
      }, 200);
    };
  }
}
