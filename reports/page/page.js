// Names and a backend's output reach the page only as text nodes, through `el`.
"use strict";

const VERDICTS = ["pass", "imprecise", "mismatch", "fault", "unsupported"];
const KINDS = ["pass", "imprecise", "mismatch", "fault", "known", "unsupported"];
const BINS = 20;

const byId = (id) => document.getElementById(id);
const { failed, noBackward, report, rows } = JSON.parse(byId("data").textContent);
const checks = rows.map(([id, name, op, backend, note, verdict, known, share, group, differs, unclaimed], position) => (
  { id, name, op, backend, note, share, group, differs, unclaimed, position, verdict: VERDICTS[verdict],
    kind: known ? "known" : VERDICTS[verdict] }));

let recordLines;
function recordOf(check) {
  recordLines ??= byId("records").textContent.split("\n");
  return JSON.parse(recordLines[check.position] || "{}");
}

// "tag.class", and children of which the empty ones are left out.
function el(selector, ...children) {
  const [tag, className] = selector.split(".");
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const number = (value) => value.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const real = (value) => ({ nan: NaN, inf: Infinity, "-inf": -Infinity })[value] ?? value;
const table = (heads, body) => el("table",
  heads.length && el("tr", heads.map((head) => el("th", head))),
  body.map(([head, ...cells]) => el("tr", el("th", head), cells.map((cell) => el("td", cell)))));

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Only what is shown is built, which keeps a large report quick.
function paged(items, size, draw) {
  const more = el("button");
  const list = el("div", more);
  let shown = 0;
  more.onclick = () => {
    for (const item of items.slice(shown, shown += size)) more.before(draw(item));
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    if (shown >= items.length) more.remove();
  };
  more.onclick();
  return list;
}

function folded(selector, summary, open, fill) {
  const node = el(selector, el("summary", summary));
  node.ontoggle = () => node.childElementCount === 1 && node.append(...fill().filter(Boolean));
  if (open) {
    node.open = true;
    node.ontoggle();
  }
  return node;
}

function counts(members) {
  const kinds = groupBy(members, (check) => check.kind);
  return el("span.counts", KINDS.filter((kind) => kinds.has(kind))
    .map((kind) => el(`span.${kind}`, `${number(kinds.get(kind).length)} ${kind}`)));
}

// ---- One check

function heatColor(share) {
  if (share <= 1) return `hsl(210 45% ${96 - 30 * share}%)`;
  const excess = Math.min(Math.log10(share) / 4, 1);
  return Number.isNaN(share) ? "#000" : `hsl(${40 - 40 * excess} 90% ${58 - 20 * excess}%)`;
}

function heatMap({ cells }) {
  const canvas = Object.assign(el("canvas"), { width: cells[0]?.length ?? 0, height: cells.length });
  const context = canvas.getContext("2d");
  cells.forEach((row, y) => row.forEach((share, x) => {
    context.fillStyle = heatColor(real(share));
    context.fillRect(x, y, 1, 1);
  }));
  return el("figure", canvas, el("figcaption",
    "Error over the last two axes. Blue: within the bound; orange to red: 1 to 10,000 times it."));
}

function drawFinding(finding) {
  const { worst, tensor, step } = finding;
  const place = [finding.phase, step && `step ${step} (${finding.op})`, tensor].filter(Boolean).join(", ");
  const line = (label, value) => value && el("p", el("span.faint", `${label}: `), value);
  const block = (label, value) => value && [el("p.faint", label), el("pre", value)];
  return el("div.finding", el("div",
    el("p", el(`b.${finding.verdict}`, finding.fault ?? finding.verdict), ` in ${place}`),
    finding.message?.includes("\n") ? el("pre", finding.message) : el("p", finding.message),
    line("Probe", finding.probe !== "none" && [finding.probe, finding.setup].filter(Boolean).join(", ")),
    line("Wrong", finding.count && `${number(finding.count)} of ${counted(finding.total ?? 0, "element")}`),
    line("Error", finding.error && `${real(finding.error).toPrecision(3)} of the largest expected value`),
    line("Worst", worst && el("code",
      `${tensor ?? ""}[${worst.index.join(", ")}] is ${worst.value}, accepted ${worst.low} to ${worst.high}`)),
    (finding.diagnosis ?? "").split("\n").map((text) => line("Diagnosis", text)),
    line("Signal", [finding.signal, finding.address].filter(Boolean).join(" at address ")),
    line("Not reproduced", finding.not_reproduced && "it did not come back in a fresh worker"),
    line("The damage showed in", finding.surfaced_in),
    line("Not excused by", finding.beyond),
    line("Known", finding.known_reason),
    block("Stack", finding.stack),
    block("Output", finding.output)),
  finding.heat_map && heatMap(finding.heat_map));
}

const siteText = ({ call, module, phase, step, line, library_line: library, calls }) =>
  [module ? `${call} in ${module}` : call, phase, `step ${step}`, line, library && `through ${library}`,
    counted(calls, "call")].filter(Boolean).join(", ");

function drawRecord(check) {
  const record = recordOf(check);
  const omissions = (list, label) => (list ?? []).map((o) => el("p.faint", `${label} ${o.what}: ${o.reason}`));
  const names = (label, list) => list?.length && `${label}: ${list.join(", ")}. `;
  return el("div.record",
    record.site && el("p", siteText(record.site)),
    (record.findings ?? []).map(drawFinding),
    (record.differences ?? []).map((d) => el("p", `${d.tensor} differs from ${d.other} in `
      + `${counted(d.count, "element")}, by up to ${real(d.largest).toPrecision(3)}: ${d.conclusion}`)),
    omissions(record.fallbacks, "Step"),
    omissions(record.skipped, "Skipped"),
    "forward_us" in record && el("p",
      `Forward ${record.forward_us.toFixed(1)} µs, backward ${record.backward_us.toFixed(1)} µs`),
    record.command && el("pre.command", record.command),
    el("p.faint", check.verdict === "unsupported" ? check.note : `Share of the bound: ${check.share}. `,
      names("Arithmetic", record.arithmetic), names("Guards", record.guards), names("Probes", record.probes)));
}

const isWeak = (check) => check.note && check.verdict !== "unsupported";

function drawCheck(check, open) {
  const summary = [el(`span.${check.kind}`, check.kind), el("code", check.id),
    check.note && el("span.faint", isWeak(check) ? `weak: ${check.note}` : check.note)];
  return folded("details.check", summary, open, () => [drawRecord(check)]);
}

// ---- Findings that are alike

// The [KEY=VALUE,...] of an id. A value can be a list or an object, with commas of its own.
function combination({ id, name }) {
  const pairs = [];
  if (id[name.length] !== "[") return pairs;
  for (let start = name.length + 1, at = start, depth = 0; at < id.length && depth >= 0; at++) {
    depth += "[{".includes(id[at]) - "]}".includes(id[at]);
    if (depth > 0 || (depth === 0 && id[at] !== ",")) continue;
    const equals = id.indexOf("=", start);
    pairs.push([id.slice(start, equals), id.slice(equals + 1, at)]);
    start = at + 1;
  }
  return pairs;
}

// For each value of each matrix key: how many of the same cases' checks with it are in this group.
function attributeTable(members) {
  const { group, backend } = members[0];
  const cases = new Set(members.map((check) => check.name));
  const keys = new Map();
  for (const check of checks) {
    if (check.backend !== backend || !cases.has(check.name) || check.verdict === "unsupported") continue;
    for (const [key, value] of combination(check)) {
      if (!keys.has(key)) keys.set(key, new Map());
      const [failing, all] = keys.get(key).get(value) ?? [0, 0];
      keys.get(key).set(value, [failing + (check.group === group), all + 1]);
    }
  }
  const drawValue = ([value, [failing, all]]) => el("span.value",
    el(failing ? "code.mismatch" : "code.pass", value), el("span.faint", ` (${number(failing)} of ${number(all)})`));
  const drawValues = (values) => [...values].sort(([, a], [, b]) => b[0] / b[1] - a[0] / a[1])
    .slice(0, 24).map(drawValue).concat(values.size > 24 ? [`and ${number(values.size - 24)} more`] : []);
  return keys.size && table(["Attribute", "Checks that fail this way, by value"],
    [...keys].map(([key, values]) => [key, drawValues(values)]));
}

function drawGroup(members, open) {
  const [first] = members;
  const { findings } = recordOf(first);
  const listed = findings.filter((finding) => !finding.known_reason);
  const main = (listed.length ? listed : findings)
    .reduce((a, b) => (VERDICTS.indexOf(b.verdict) > VERDICTS.indexOf(a.verdict) ? b : a));
  const ops = [...new Set(members.map((check) => check.op))].join(", ");
  const where = main.known_reason
    ?? [main.phase, main.tensor, main.probe !== "none" && `probe ${main.probe}`].filter(Boolean).join(", ");
  const summary = [el(`b.${first.kind}`, first.kind === "known" ? "known" : main.fault ?? main.verdict),
    el("b", `${ops} on ${first.backend}`), el("span", where), el("span.faint", counted(members.length, "check"))];
  return folded("details.group", summary, open, () => [attributeTable(members),
    paged(members, 5, (check) => drawCheck(check, check === first))]);
}

// ---- The sections

function drawMatrix(shown) {
  const backends = [...groupBy(shown, (check) => check.backend).keys()].sort();
  const ops = groupBy(shown, (check) => check.op);
  const isClean = (op) => ops.get(op).every((check) => !check.group || check.kind === "known");
  const names = [...ops.keys()].sort();
  const wrongFirst = [...names.filter((op) => !isClean(op)), ...names.filter(isClean)];
  return table(["Operator", ...backends], wrongFirst.map((op) => {
    const cells = groupBy(ops.get(op), (check) => check.backend);
    return [op, ...backends.map((backend) => cells.has(backend) && Object.assign(
      el("button", counts(cells.get(backend))), { onclick: () => setFilter({ op, backend }) }))];
  }));
}

function drawShares(shown) {
  const backends = groupBy(shown.filter((check) => check.verdict === "pass"), (check) => check.backend);
  return table(["Backend", "Median", "Largest", "0 to 1 (log of count)"], [...backends.keys()].sort().map((backend) => {
    const shares = Float64Array.from(backends.get(backend), (check) => check.share).sort();
    const bins = new Array(BINS).fill(0);
    for (const share of shares) bins[Math.min(Math.floor(share * BINS), BINS - 1)]++;
    const bars = bins.map((count, bin) => {
      const bar = Object.assign(el("span"), { title: `From ${bin / BINS}: ${counted(count, "check")}` });
      bar.style.height = `${100 * Math.log1p(count) / Math.log1p(Math.max(...bins))}%`;
      return bar;
    });
    return [backend, shares[shares.length >> 1].toFixed(2), shares.at(-1).toFixed(2), el("div.histogram", bars)];
  }));
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// From `watch`: a dot for each check, in the order of the script's calls, on a logarithmic scale.
function drawAlong(shown) {
  const [WIDTH, HEIGHT, LEFT, TOP, DECADES] = [1000, 200, 50, 20, 3];
  const points = shown.filter((check) => check.verdict !== "unsupported");
  const x = (at) => LEFT + (WIDTH - LEFT) * (at + 0.5) / points.length;
  const y = (share) => TOP + HEIGHT * (1 - Math.max(-1, Math.min(1, Math.log10(share) / DECADES))) / 2;
  const plot = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT + 2 * TOP}`, role: "img" });
  for (let power = -DECADES; power <= DECADES; power++) {
    const level = y(10 ** power);
    plot.append(shape("line", { x1: LEFT, x2: WIDTH, y1: level, y2: level, class: power ? "" : "mismatch" }),
      shape("text", { x: LEFT - 6, y: level + 4, "text-anchor": "end" }, `${Number(`1e${power}`)}`));
  }
  const phases = new Set();
  points.forEach((check, at) => {
    const { site } = recordOf(check);
    if (!phases.has(site.phase)) {
      plot.append(shape("line", { x1: x(at - 0.5), x2: x(at - 0.5), y1: 0, y2: TOP + HEIGHT }),
        shape("text", { x: x(at - 0.5) + 4, y: 12 }, site.phase));
    }
    phases.add(site.phase);
    const dot = shape("circle", { cx: x(at), cy: y(check.share), r: check.group ? 4 : 2.5, class: check.kind },
      shape("title", {}, `${siteText(site)}: ${check.share}`));
    dot.onclick = () => setFilter({ search: check.id });
    plot.append(dot);
  });
  return plot;
}

function drawFindings(shown) {
  const groups = [...groupBy(shown.filter((check) => check.group), (check) => check.group).values()]
    .sort(([a], [b]) => a.group - b.group);
  return groups.length ? paged(groups, 30, (members) => drawGroup(members, members === groups[0]))
    : el("p.faint", "None.");
}

function drawEnvironment() {
  const run = { seed: `${report.seed}`, probes: report.probes.join(", ") || "none", strict: `${report.strict}`,
    "combinations that the definitions forbid": number(report.forbidden),
    "large cases left out": number(report.large_cases) };
  return [table([], Object.entries({ ...report.environment, ...run })),
    table(["Backend", "Versions"], report.backends.map(({ name, versions, not_run }) => [name,
      not_run ? `Not run: ${not_run}` : Object.entries(versions).map((pair) => pair.join(" ")).join(", ")]))];
}

function drawHeader() {
  const judged = checks.some((check) => check.verdict !== "unsupported");
  byId("outcome").append(report.partial ? el("span.notice", "interrupted") : failed
    ? el("span.mismatch", "failed") : judged ? el("span.pass", "passed") : el("span.notice", "checked nothing"));
  byId("totals").append(el("span", `${counted(checks.length, "check")} in ${report.seconds.toFixed(1)} s`
    + (report.shard ? `, shard ${report.shard}/${report.shard_count}` : "")), counts(checks),
  noBackward ? el("span.faint", `${number(noBackward)} with no backward judged`) : "");
  const notices = [
    ...(report.error ? [`Error: ${report.error}`] : []),
    ...(report.lost ?? []).map((lost) => `Lost coverage: ${lost.id}: ${lost.reason}`),
    ...report.backends.filter((backend) => backend.not_run).map((b) => `Not run: ${b.name} (${b.not_run})`),
    ...report.stale.map((entry) => `Stale known failure at ${entry.place}: ${entry.id}`)];
  byId("notices").append(paged(notices, 10, (text) => el("p.notice", text)));
}

// ---- The filter

const CONTROLS = ["search", "op", "backend", "kind"];
const TRAITS = { weak: isWeak, "differs from another backend": (check) => check.differs };

function containsInOrder(text, parts) {
  let at = 0;
  return parts.every((part) => (at = text.indexOf(part, at)) >= 0 && (at += part.length) >= 0);
}

function draw() {
  const [search, op, backend, kind] = CONTROLS.map((id) => byId(id).value);
  const words = search.split(/\s+/).filter(Boolean).map((word) => word.split("*"));
  const isKind = TRAITS[kind] ?? ((check) => !kind || check.kind === kind);
  const shown = checks.filter((check) => (!op || check.op === op) && (!backend || check.backend === backend)
    && isKind(check) && words.every((parts) => containsInOrder(check.id, parts)));
  byId("matrix").replaceChildren(drawMatrix(shown.filter((check) => !check.unclaimed)));
  byId("shares").replaceChildren(drawShares(shown));
  byId("along").hidden = !(checks.length && recordOf(checks[0]).site);
  if (!byId("along").hidden) byId("plot").replaceChildren(drawAlong(shown));
  byId("findings").replaceChildren(drawFindings(shown));
  byId("checks").replaceChildren(el("p.faint", `${number(shown.length)} of ${counted(checks.length, "check")}`),
    paged(shown, 50, (check) => drawCheck(check, false)));
}

function setFilter(values) {
  for (const [id, value] of Object.entries(values)) byId(id).value = value;
  draw();
}

const distinct = (key) => [...new Set(checks.map((check) => check[key]))].sort();
const choices = { op: distinct("op"), backend: distinct("backend"), kind: [...KINDS, ...Object.keys(TRAITS)] };
for (const [id, values] of Object.entries(choices)) byId(id).append(...values.map((v) => new Option(v, v)));
for (const id of CONTROLS) byId(id).oninput = draw;
byId("clear").onclick = () => setFilter(Object.fromEntries(CONTROLS.map((id) => [id, ""])));
drawHeader();
byId("environment").append(...drawEnvironment());
draw();
