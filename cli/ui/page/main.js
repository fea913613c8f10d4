// The list of jobs, and which view the address names: #/ or #/NAMESPACE/NAME/TAB.

import { age, amount, ask, badge, element, having, lossOf, notice, percent, poll, progressBar, show, table, whole }
  from "./common.js";
import { showJob } from "./job.js";

const view = document.getElementById("view");
const addressOf = (job) => `#/${encodeURIComponent(job.namespace)}/${encodeURIComponent(job.name)}`;

function nameCell(job, withNamespace) {
  const link = having(element("a.name", withNamespace && element("span.faint", `${job.namespace}/`), job.name), {
    href: addressOf(job),
  });
  return element("div", link, job.message && element("div.message", job.message));
}

function progressCell(job) {
  if (job.step == null) return null;
  return element("div.steps", progressBar(job), element("span", whole(job.step), job.steps && ` / ${whole(job.steps)}`));
}

function jobTable(jobs) {
  const withNamespace = new Set(jobs.map((job) => job.namespace)).size > 1;
  const columns = [
    ["Job", (job) => nameCell(job, withNamespace), "wide"],
    ["Phase", (job) => badge(job.phase)],
    ["Steps", progressCell, "optional"],
    ["Loss", lossOf, "number"],
    ["Tokens/s", (job) => amount(job.tokensPerSecond), "number.optional"],
    ["Goodput", (job) => percent(job.goodput), "number.optional"],
    ["Nodes", (job) => job.nodes || null, "number.optional"],
    ["Age", (job) => age(job.created), "number.optional"],
  ];
  return table(columns, jobs.toSorted((one, other) => other.created.localeCompare(one.created)));
}

function showList(signal) {
  const trouble = notice("error");
  const list = element("section.card.jobs");
  const none = () => element("div.welcome", element("h2", "No jobs here yet"),
    element("p", "Start one, and it appears on this page."), element("code", "deepscale submit job.yaml"));
  document.title = "DeepScale";
  view.replaceChildren(element("div.heading", element("h1", "Jobs")), trouble, list);
  poll(signal, trouble, async () => {
    const { jobs } = await ask("overview", {}, signal);
    show(list, jobs.length ? jobTable(jobs) : none());
  });
}

function start(overview) {
  let current = { controller: new AbortController() };
  const follow = () => {
    if (overview.isFolder && location.hash.length < 3) history.replaceState(null, "", addressOf(overview.jobs[0]));
    const [namespace, name, tab] = location.hash.slice(2).split("/").map(decodeURIComponent);
    const address = name && addressOf({ namespace, name });
    if (!address || address !== current.address) {
      current.controller.abort();
      current = { address, controller: new AbortController() };
      const { signal } = current.controller;
      if (!address) return showList(signal);
      current.showTab = showJob(view, { id: { namespace, name }, address, isFolder: overview.isFolder }, signal);
    }
    current.showTab(tab);
  };
  document.getElementById("place").textContent = overview.place;
  addEventListener("hashchange", follow);
  follow();
}

const starting = new AbortController();
poll(starting.signal, view.appendChild(notice("error")), async () => {
  start(await ask("overview", {}));
  starting.abort();
});
