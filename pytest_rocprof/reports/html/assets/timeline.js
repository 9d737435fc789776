// The timeline of a trace, on a canvas, as it can hold 150,000 records.

const packedLanes = document.getElementById("lanes");
if (packedLanes) unpack(packedLanes).then((lanes) => showTimeline(lanes, document.getElementById("timeline")));

function showTimeline({ names, lanes, end }, canvas) {
  const PITCH = 26, TOP = 20;
  const context = canvas.getContext("2d");
  for (const lane of lanes) {
    let sum = 0;
    lane.start = lane.gap.map((gap) => (sum += gap));
  }
  const first = Math.min(0, ...lanes.map((lane) => lane.start[0]));
  const last = Math.max(end, ...lanes.map((lane) => lane.start.at(-1) + lane.duration.at(-1)));
  let [from, span] = [0, end];
  let chosen = { lane: 0, index: -1 };
  let left = 0, width = 1, dragged = null;
  const x = (ns) => ((ns - from) / span) * width;
  const timeAt = (event) => from + ((event.offsetX - left) / width) * span;
  const keys = new Map([...document.querySelectorAll(".key")].map((key) => [key.dataset.kind, key]));

  // Records narrower than a pixel share it: the longest gives its colour, and their sum how strong that is.
  function drawLane(lane, y, colours) {
    const covered = new Float32Array(width), widest = new Float32Array(width), owner = new Int32Array(width);
    lane.start.forEach((start, index) => {
      const [x0, x1] = [Math.max(x(start), 0), Math.min(x(start + lane.duration[index]), width)];
      if (x1 < 0 || x0 >= width) return;
      const pixel = Math.floor(x0), size = x1 - x0;
      if (size < 1) {
        covered[pixel] += size + 1e-6;
        if (size >= widest[pixel]) [widest[pixel], owner[pixel]] = [size, lane.name[index]];
        return;
      }
      context.fillStyle = colours[lane.name[index]];
      context.fillRect(left + x0, y, size > 4 ? size - 1 : size, PITCH - 6);
      if (size < 40) return;
      context.fillStyle = getComputedStyle(canvas.parentNode).backgroundColor;
      context.fillText(names[lane.name[index]][0].slice(0, (size - 8) / 7), left + x0 + 4, y + 14, size - 8);
    });
    covered.forEach((share, pixel) => {
      if (!share) return;
      [context.globalAlpha, context.fillStyle] = [Math.min(1, 0.3 + share), colours[owner[pixel]]];
      context.fillRect(left + pixel, y, 1, PITCH - 6);
    });
    context.globalAlpha = 1;
  }

  function draw() {
    const height = TOP + lanes.length * PITCH, ink = getComputedStyle(canvas).color;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
    canvas.style.height = `${height}px`;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    left = 10 + Math.max(...lanes.map((lane) => context.measureText(lane.label).width));
    width = Math.max(1, Math.floor(canvas.clientWidth - left));
    context.fillStyle = ink;
    for (const [ns, label] of timeTicks(from, from + span, Math.max(2, Math.floor(width / 120)))) {
      context.globalAlpha = 0.15;
      context.fillRect(left + x(ns), 0, 1, height);
      context.globalAlpha = 0.75;
      if (x(ns) + context.measureText(label).width + 4 < width) context.fillText(label, left + x(ns) + 4, 11);
    }
    context.globalAlpha = 1;
    const kinds = new Map([...keys].map(([kind, key]) => [kind, getComputedStyle(key).borderLeftColor]));
    const colours = names.map(([, kind]) => kinds.get(kind));
    lanes.forEach((lane, n) => {
      context.fillStyle = ink;
      context.fillText(lane.label, 0, TOP + n * PITCH + 14);
      drawLane(lane, TOP + n * PITCH, colours);
    });
    const { start, duration } = lanes[chosen.lane];
    const [x0, x1] = [Math.max(0, x(start[chosen.index])), Math.min(width, x(start[chosen.index] + duration[chosen.index]))];
    context.strokeStyle = ink;
    if (x1 >= x0) context.strokeRect(left + x0 - 1, TOP + chosen.lane * PITCH - 1, x1 - x0 + 2, PITCH - 4);
  }

  function move(newFrom, newSpan = span) {
    span = Math.min(Math.max(newSpan, 100), Math.max(last - first, 100));
    from = Math.max(first, Math.min(newFrom, last - span));
    draw();
  }
  const zoom = (factor, at) => move(at - (at - from) * Math.max(factor, 100 / span), span * factor);

  function choose(laneNumber, index) {
    const lane = lanes[laneNumber];
    if (!lane || !(index in lane.start)) return;
    chosen = { lane: laneNumber, index };
    const [name, kind] = names[lane.name[index]], others = lane.count[index] - 1;
    document.getElementById("pointed").textContent = `${lane.label}: ${name} (${kind})${others ? ` and ${others} more` : ""}` +
      `, ${formatNs(lane.duration[index])}, at ${formatNs(lane.start[index])}`;
    draw();
  }

  function chooseAt(laneNumber, ns) {
    const lane = lanes[laneNumber];
    if (!lane) return;
    const before = Math.max(0, lane.start.findLastIndex((start) => start <= ns));
    const nearer = lane.start[before + 1] - ns < ns - lane.start[before] - lane.duration[before];
    choose(laneNumber, before + nearer);
  }

  const focus = () => {
    const at = lanes[chosen.lane].start[chosen.index];
    return at >= from && at <= from + span ? at : from + span / 2;
  };
  const step = (by) => {
    choose(chosen.lane, chosen.index + by);
    const at = lanes[chosen.lane].start[chosen.index];
    if (at < from || at > from + span) move(at - span / 2);
  };
  const actions = {
    "+": () => zoom(0.5, focus()), "=": () => zoom(0.5, focus()), "-": () => zoom(2, focus()), 0: () => move(0, end),
    ArrowLeft: () => move(from - span / 5), ArrowRight: () => move(from + span / 5),
    ArrowUp: () => chooseAt(chosen.lane - 1, focus()), ArrowDown: () => chooseAt(chosen.lane + 1, focus()),
    n: () => step(1), p: () => step(-1),
  };
  canvas.addEventListener("keydown", (event) => {
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  for (const button of document.querySelectorAll("[data-press]")) button.addEventListener("click", actions[button.dataset.press]);
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(event.deltaY / 200), timeAt(event));
  }, { passive: false });
  canvas.addEventListener("pointerdown", (event) => {
    dragged = timeAt(event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("lostpointercapture", () => (dragged = null));
  canvas.addEventListener("pointermove", (event) => {
    if (dragged === null) chooseAt(Math.floor((event.offsetY - TOP) / PITCH), timeAt(event));
    else move(from + dragged - timeAt(event));
  });
  for (const name of ["resize", "themechange"]) addEventListener(name, draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  draw();
}
