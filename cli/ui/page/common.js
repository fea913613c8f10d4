// What every view needs. Whatever comes from a job reaches the page as a text node, never as markup.

/** Makes "tag.class.class" with the children; null and false are left out. */
export function element(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

export const having = Object.assign;

/** Replaces the children only if they differ, so that a selection or a click survives a refresh. */
export function show(parent, ...children) {
  const next = parent.cloneNode();
  next.append(...children.filter(Boolean));
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

export function card(name, title, ...children) {
  return element(`section.card.${name}`, element("h2", title), ...children);
}

export const empty = (...words) => element("p.empty", ...words);

/** A notice that is hidden while it has no text. */
export const notice = (kind) => having(element(`p.notice.${kind}`), { role: "status" });

/** Each column is [heading, function of a row, classes]. */
export function table(columns, rows) {
  const cell = (tag, [, , classes], content) => element(classes ? `${tag}.${classes}` : tag, content ?? "–");
  const head = element("tr", ...columns.map((column) => cell("th", column, column[0])));
  const body = rows.map((row) => element("tr", ...columns.map((column) => cell("td", column, column[1](row)))));
  return element("div.scroll", element("table", element("thead", head), element("tbody", ...body)));
}

export function badge(phase) {
  const made = element("span.badge", phase);
  made.dataset.phase = phase;
  return made;
}

export const share = (job) => (job.steps ? Math.min(1, (job.step ?? 0) / job.steps) : null);

export function progressBar(job) {
  if (share(job) == null) return null;
  const made = having(element("progress"), { value: share(job), ariaLabel: "Progress" });
  made.dataset.phase = job.phase;
  return made;
}

const known = (format) => (value) => (value == null ? null : format(value));
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const whole = known((value) => value.toLocaleString("en"));
export const amount = known((value) => compact.format(value));
export const percent = known((value) => `${(100 * value).toFixed(1)}%`);
export const precise = known((value) =>
  value !== 0 && Math.abs(value) < 0.001 ? value.toExponential(2) : value.toPrecision(4));

export const bytes = known((value) => {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(value || 1) / 3)));
  return `${+(value / 1000 ** power).toPrecision(3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
});

export const duration = known((seconds) => {
  const count = (unit) => Math.floor(Math.max(0, seconds) / unit);
  if (seconds < 60) return `${count(1)}s`;
  if (seconds < 3600) return `${count(60)}m ${count(1) % 60}s`;
  if (seconds < 86400) return `${count(3600)}h ${count(60) % 60}m`;
  return `${count(86400)}d ${count(3600) % 24}h`;
});

export const age = known((time) => duration((Date.now() - Date.parse(time)) / 1000));

/** The time of day, after the date unless that is today. */
export const moment = known((time) => {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString("en-GB", { ...day, hour: "2-digit", minute: "2-digit", second: "2-digit" });
});

export const lossOf = (job) => precise(job.loss) ?? (job.lossNotFiniteAt == null ? null : "NaN");

const withoutEscapeCodes = (text) => text.replace(/\x1b\[[\d;:?]*[a-z]|[\0-\x08\x0b-\x1f\x7f-\x9f]/gi, "");

export async function ask(path, parameters, signal, body) {
  const options = body ? { signal, method: "POST", body: JSON.stringify(body) } : { signal };
  options.headers = { "Content-Type": "application/json" };
  const response = await fetch(`/api/${path}?${new URLSearchParams(parameters)}`, options).catch(() => {
    throw new Error("deepscale ui does not answer. Start it again, and this page carries on.");
  });
  const answer = JSON.parse(await response.text(), (key, value) =>
    key === "message" && typeof value === "string" ? withoutEscapeCodes(value) : value);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/**
 * Runs `round` until `signal` aborts: every two seconds while the page is in view, and less often after a failure,
 * whose cause goes into `trouble`. Returns a function that starts the next round at once.
 */
export function poll(signal, trouble, round) {
  let wake = () => {};
  let isHurried = false;
  (async () => {
    while (!signal.aborted) {
      let pause = 2000;
      isHurried = false;
      try {
        if (!document.hidden) await round();
        trouble.textContent = "";
      } catch (error) {
        if (!signal.aborted) trouble.textContent = error.message;
        pause = 6000;
      }
      if (!isHurried) await new Promise((resolve) => setTimeout((wake = resolve), pause));
    }
  })();
  const hurry = () => {
    isHurried = true;
    wake();
  };
  document.addEventListener("visibilitychange", hurry, { signal });
  return hurry;
}
