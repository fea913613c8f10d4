"use strict";
// Draws the scene. Whatever comes from the cluster reaches the page through textContent alone.

const byId = (id) => document.getElementById(id);
const scene = JSON.parse(byId("scene").textContent);
const MOST_NAMED = 32; // nodes in a cluster whose tiles show their names
const MOST_IN_A_ROW = 72; // nodes that a row shows at full size
const MOST_REVEALED = 50; // matches for which the tree unfolds
const MOST_PODS = 12;

const view = { query: "", stage: null, turn: 0 };
const detailsOf = new WeakMap();
const allBranches = (branch) => [branch, ...branch.children.flatMap(allBranches)];
const allNodes = (branch) => allBranches(branch).flatMap((each) => each.nodes);
const branches = allBranches(scene.tree);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function withStage(made, stage) {
  const colours = scene.palette.stages;
  if (stage >= 0) made.style.setProperty("--stage", colours[stage % colours.length]);
  return made;
}

function withTier(made, tier) {
  const colours = scene.palette.tiers;
  made.style.setProperty("--tier", colours[Math.min(tier, colours.length - 1)]);
  return made;
}

const matches = (item) =>
  view.query !== "" && [item.name, ...(item.pods ?? [])].some((name) => name.toLowerCase().includes(view.query));
const inFocus = (stages) => stages.filter((stage) => view.stage === null || stage === view.stage);
const pathOf = (item) => (item.parent ? [...pathOf(item.parent), item.parent.name] : []);

function nodeDetails(node) {
  const role = node.state === "rank" ? `node rank ${node.rank}, stage ${node.stage}` : node.state;
  const pods = node.pods.slice(0, MOST_PODS).map((pod) => `pod ${pod}`);
  if (node.pods.length > MOST_PODS) pods.push(`and ${node.pods.length - MOST_PODS} more`);
  return [node.name, role, pathOf(node).join(" › "), ...node.facts, ...pods];
}

function branchDetails(branch) {
  return [
    branch.name,
    branch.label && `${branch.label}, tier ${branch.tier}`,
    `${branch.free} of ${branch.total} nodes free`,
    branch.ringsTurning.length ? `rings that cross it: ${branch.ringsTurning.join(", ")}` : "",
    branch.ringsLeaving.length ? `rings on its uplink: ${branch.ringsLeaving.join(", ")}` : "",
    branch.otherEdgesLeaving ? `other edges on its uplink: ${branch.otherEdgesLeaving}` : "",
  ];
}

function drawTiles(nodes, isFolded) {
  const isDense = isFolded || nodes.length > MOST_IN_A_ROW;
  const size = isDense ? "dense" : scene.tree.total <= MOST_NAMED ? "named" : "";
  const row = element("div", `tiles ${size}`);
  for (const node of nodes) {
    const tile = withStage(element("div", `tile ${node.state}`), node.stage);
    const role = node.state === "rank" ? `rank ${node.rank}` : node.state;
    if (size === "named") tile.append(element("b", "", node.name), element("span", "", role));
    if (size === "") tile.append(node.rank ?? "");
    tile.classList.toggle("match", matches(node));
    tile.classList.toggle("dim", view.stage !== null && node.stage !== view.stage);
    detailsOf.set(tile, () => nodeDetails(node));
    row.append(tile);
  }
  return row;
}

function drawSwitch(branch) {
  const count = element("small", "", `${branch.free} free`);
  const button = withTier(element("button", "switch", element("b", "", branch.name), count), branch.tier);
  const rings = inFocus(branch.ringsTurning);
  if (rings.length) {
    button.classList.add("crossed");
    button.append(element("span", "dots", ...rings.map((stage) => withStage(element("i", "dot"), stage))));
  }
  button.classList.toggle("match", matches(branch));
  if (branch.children.length) {
    button.setAttribute("aria-expanded", branch.isOpen);
    button.onclick = () => {
      branch.isOpen = !branch.isOpen;
      draw();
      branch.button.focus({ preventScroll: true });
    };
  }
  detailsOf.set(button, () => branchDetails(branch));
  return (branch.button = button);
}

function drawBranch(branch, forks) {
  const below = element("div", "below");
  if (branch.children.length && branch.isOpen) {
    below.classList.add("forks");
    const rows = branch.children.map((child) => [child, drawBranch(child, forks)]);
    if (branch.nodes.length) rows.unshift([null, element("div", "branch", drawTiles(branch.nodes, false))]);
    below.append(...rows.map(([, row]) => row));
    forks.push({ below, rows });
  } else {
    below.append(drawTiles(allNodes(branch), branch.children.length > 0));
  }
  return element("div", "branch", drawSwitch(branch), below);
}

function wireKind(child) {
  if (child && inFocus(child.ringsLeaving).length) return "ring";
  return child?.otherEdgesLeaving && view.stage === null ? "other" : "";
}

// All is measured before anything is added, so that the browser lays the page out once.
function drawWires(forks) {
  const drawings = forks.map(({ below, rows }) => {
    const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    svg.classList.add("wires");
    for (const [child, row] of rows) {
      const wire = withTier(document.createElementNS(svg.namespaceURI, "path"), child?.ringTier ?? 0);
      const [from, to] = [below.offsetHeight / 2, row.offsetTop + row.offsetHeight / 2];
      wire.setAttribute("d", `M0 ${from}C26 ${from} 14 ${to} ${child ? 44 : 56} ${to}`);
      wire.setAttribute("class", wireKind(child));
      svg[wireKind(child) === "ring" ? "append" : "prepend"](wire);
    }
    return svg;
  });
  forks.forEach(({ below }, index) => below.prepend(drawings[index]));
}

function drawFinding(finding) {
  const dot = withStage(element("i", "dot"), finding.stage);
  const parts = [dot, element("b", "", finding.subject), element("span", "", finding.verdict)];
  const isRing = finding.stage >= 0;
  const button = withTier(element("button", "finding", ...parts), finding.tier);
  button.disabled = !isRing;
  button.classList.toggle("dim", view.stage !== null && finding.stage !== view.stage);
  button.onclick = () => {
    view.stage = view.stage === finding.stage ? null : finding.stage;
    draw();
  };
  if (isRing) detailsOf.set(button, () => [finding.subject, `reaches tier ${finding.tier}`, "Click to see it alone"]);
  return button;
}

function draw() {
  const forks = [];
  byId("details").hidden = true;
  byId("findings").replaceChildren(...scene.findings.map(drawFinding));
  byId("tree").replaceChildren(drawBranch(scene.tree, forks));
  drawWires(forks);
}

function showMatch() {
  const shown = document.querySelectorAll(".match");
  shown[view.turn++ % shown.length]?.scrollIntoView({ block: "center" });
}

function search(text) {
  Object.assign(view, { query: text.trim().toLowerCase(), turn: 0 });
  const found = [...branches, ...allNodes(scene.tree)].filter(matches);
  for (const branch of branches) branch.isOpen = !branch.folded;
  for (const item of found.length <= MOST_REVEALED ? found : []) {
    for (let above = item.parent; above; above = above.parent) above.isOpen = true;
  }
  byId("found").textContent = view.query ? `${found.length} found` : "";
  draw();
  showMatch();
}

function showDetails(event) {
  const lines = detailsOf.get(event.target.closest(".tile, .switch, .finding"))?.();
  const box = byId("details");
  box.hidden = !lines;
  if (!lines) return;
  box.replaceChildren(...lines.filter(Boolean).map((line) => element("div", "", line)));
  box.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20))}px`;
  const fitsBelow = event.clientY + 18 + box.offsetHeight < innerHeight;
  box.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - box.offsetHeight - 10}px`;
}

for (const branch of branches) {
  for (const item of [...branch.children, ...branch.nodes]) item.parent = branch;
}
document.title = `${scene.title} – topoviz`;
byId("title").textContent = scene.title;
byId("summary").textContent = scene.summary;
for (const entry of document.querySelectorAll(".for-job")) entry.hidden = !scene.job;
for (const wire of document.querySelectorAll("[data-tier]")) withTier(wire, wire.dataset.tier);
byId("search").oninput = (event) => search(event.target.value);
byId("search").onkeydown = (event) => void (event.key === "Enter" && showMatch());
byId("unfold").onclick = () => {
  for (const branch of branches) branch.isOpen = true;
  draw();
};
byId("reset").onclick = () => {
  view.stage = null;
  search((byId("search").value = ""));
};
document.body.onmousemove = showDetails;
window.onresize = draw;
search("");
