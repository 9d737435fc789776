// A series over commits: small in its row, and with axes and every process in its panel.

const commits = [...document.querySelectorAll("#commits li")].map((item) =>
  [...item.children].map((part) => part.textContent));

// The scales for a box, and the marks and line drawn to them. At least 10% shows, so that a steady line looks it.
function plotTrend({ points, marks }, values, [left, top, right, bottom]) {
  const least = values.reduce((a, b) => Math.min(a, b)), most = values.reduce((a, b) => Math.max(a, b));
  const margin = Math.max((most - least) * 0.08, (least * 0.1 - (most - least)) / 2, 1);
  const [low, high] = [Math.max(0, least - margin), most + margin];
  const x = (commit) => left + ((commit + 0.5) / commits.length) * (right - left);
  const y = (ns) => bottom - ((ns - low) / (high - low)) * (bottom - top);
  const marked = marks.map(({ kind, start, end, tone }) => kind === "shift"
    ? shape("line", { class: `guide ${tone}`, x1: x(end), x2: x(end), y1: top, y2: bottom })
    : shape("rect", { class: `wash pale ${tone}`, x: x(start), y: top, width: x(end) - x(start), height: bottom - top }));
  const line = shape("polyline", { class: "stroke after", points: points.map(([n, ns]) => `${x(n)},${y(ns)}`).join(" ") });
  return { x, y, low, high, drawn: [...marked, line] };
}

charts.trend = (trend) => {
  const WIDTH = Math.min(900, innerWidth - 50), LEFT = 64, TOP = 18, BOTTOM = 200;
  const values = trend.points.flatMap((point) => point.slice(1));
  const { x, y, low, high, drawn } = plotTrend(trend, values, [LEFT, TOP, WIDTH, BOTTOM]);
  const grid = timeTicks(low, high, 5).map(([ns, label]) => shape("g", {},
    shape("line", { class: "grid", x1: LEFT, x2: WIDTH, y1: y(ns), y2: y(ns) }),
    shape("text", { x: LEFT - 6, y: y(ns) + 4, "text-anchor": "end" }, label)));
  const every = Math.ceil(commits.length / Math.floor((WIDTH - LEFT) / 100));
  const names = commits.map(([name, date], n) => n % every === 0 && shape("g", { "text-anchor": "middle" },
    shape("text", { x: x(n), y: BOTTOM + 15 }, name), shape("text", { x: x(n), y: BOTTOM + 29 }, date)));
  const labels = trend.marks.map(({ kind, start, end, tone, text }) => shape("text",
    { class: `fill ${tone}`, x: x(kind === "shift" ? end : (start + end) / 2), y: TOP - 5, "text-anchor": "middle" }, text));
  const dots = trend.points.map(([n, ns, ...processes]) => shape("g", {},
    shape("title", {}, `${commits[n].join(" ")}: ${formatNs(ns)}`),
    processes.map((each) => shape("circle", { class: "wash before", cx: x(n), cy: y(each), r: 2 })),
    shape("circle", { class: "fill after", cx: x(n), cy: y(ns), r: 2.5 })));
  return element("figure", { class: "wide" },
    shape("svg", { viewBox: `0 0 ${WIDTH} ${BOTTOM + 34}`, role: "img", "aria-label": "The median at each commit" },
      grid, names, drawn, labels, dots),
    element("figcaption", {}, "The line is the median at each commit; each pale dot is one process."));
};

function drawSparkline(row, trend) {
  const { drawn } = plotTrend(trend, trend.points.map((point) => point[1]), [0, 3, 400, 37]);
  row.querySelector(".graphic").replaceChildren(
    shape("svg", { class: "spark", viewBox: "0 0 400 40", preserveAspectRatio: "none", "aria-hidden": "true" }, drawn));
}

document.addEventListener("rowadded", ({ target }) => drawSparkline(target, target.panel.trend));
for (const body of document.querySelectorAll("#tests > tbody")) {
  panelOf(body).then(({ rows, shown }) => drawSparkline(body.rows[0], rows[shown].panel.trend));
}
