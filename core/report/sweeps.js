// Finding the cases that differ in one key, and drawing their times against it.

// A shape counts as one key if the axes that change are all alike, as in a batch or a square.
function variesAsOne(values) {
  const shapes = values.map((value) => value.split("x"));
  if (!values.every((value) => /^\d+(x\d+)+$/.test(value))) return true;
  if (shapes.some((shape) => shape.length !== shapes[0].length)) return false;
  const axes = shapes[0].map((_, axis) => shapes.map((shape) => shape[axis]));
  return new Set(axes.filter((sizes) => new Set(sizes).size > 1).map(String)).size === 1;
}

// Two keys may move together, as padding does with dilation.
function keySets(cases) {
  const all = [...new Set(cases.flatMap((c) => [...c.keys.keys()]))];
  const varying = all.filter((key) =>
    cases.some((c) => c.keys.get(key) !== cases[0].keys.get(key)),
  );
  return varying.flatMap((key, i) => [[key], ...varying.slice(0, i).map((other) => [other, key])]);
}

// The worst step between neighbours that their work does not account for.
function steepness(lines) {
  const pace = (row) => row.flop_per_s || row.bytes_per_s || 1 / row.time_ns;
  const step = (row, before) => (before ? Math.abs(Math.log(pace(row) / pace(before))) : 0);
  return most(lines, (rows) =>
    most(
      rows.map((row, i) => step(row, rows[i - 1])),
      Number,
    ),
  );
}

function sweepsOf(op, cases, keys, defaults) {
  const value = (c, key) => c.keys.get(key) ?? defaults?.[key] ?? "default";
  const rest = (c) => c.words.filter((word) => !keys.includes(word.split("=")[0])).join(" ");
  const isSweep = (points) =>
    points.length > keys.length &&
    keys.every((key) => {
      const values = points.map((c) => value(c, key));
      return new Set(values).size === points.length && variesAsOne(values);
    });
  return [...groupBy(cases, rest)]
    .filter(([, points]) => isSweep(points))
    .map(([fixed, points]) => {
      const label = (c) => value(c, keys.at(-1));
      points.sort((a, b) => collator.compare(label(a), label(b)));
      const rows = points.flatMap((c) => c.shown);
      const lines = (role) => [
        ...groupBy(
          rows.filter((row) => row[role]),
          (row) => row.backend,
        ).values(),
      ];
      const best = lines("backend_best");
      const first = lines("first_choice").filter((line) => line.some((row) => !row.backend_best));
      return {
        op,
        keys,
        fixed,
        points,
        label,
        best,
        first,
        steepness: steepness([...best, ...first]),
      };
    });
}

// The steepest first.
export function findSweeps(rows, defaults) {
  const timed = rows.filter((row) => row.time_ns && (row.backend_best || row.first_choice));
  const cases = [...groupBy(timed, (row) => row.case)].map(([c, shown]) => {
    const words = c.text.split(" ").slice(1);
    return { op: c.op, case: c, shown, words, keys: new Map(words.map((word) => word.split("="))) };
  });
  return [...groupBy(cases, (c) => c.op)]
    .flatMap(([op, ofOp]) =>
      keySets(ofOp).flatMap((keys) => sweepsOf(op, ofOp, keys, defaults[op])),
    )
    .sort((a, b) => b.steepness - a.steepness);
}

// Round values on a logarithmic axis, no more than six.
function ticks(low, high) {
  for (const steps of [[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]]) {
    const all = [];
    for (let decade = 10 ** Math.floor(Math.log10(low)); decade <= high; decade *= 10)
      all.push(...steps.map((step) => step * decade).filter((tick) => tick >= low && tick <= high));
    if (all.length <= 6 || steps.length === 1) return all;
  }
}

export function sweepChart(sweep, colourOf) {
  const [width, height, left, bottom] = [420, 190, 54, 22];
  const rows = [...sweep.best, ...sweep.first].flat();
  const low = -most(rows, (row) => -row.time_ns) / 1.35;
  const high = most(rows, (row) => row.time_ns) * 1.35;
  const places = new Map(sweep.points.map((point, i) => [point.case, i]));
  const x = (c) => left + ((width - left) * (places.get(c) + 0.5)) / places.size;
  const y = (ns) =>
    (height - bottom) *
    (1 - Math.log(Math.min(Math.max(ns, low), high) / low) / Math.log(high / low));
  const line = (dashed) => (points) =>
    svg(
      "g",
      { stroke: colourOf(points[0].backend), fill: dashed ? "none" : colourOf(points[0].backend) },
      svg("polyline", {
        points: points.map((row) => `${x(row.case)},${y(row.time_ns)}`).join(" "),
        fill: "none",
        "stroke-width": dashed ? 1 : 2,
        "stroke-dasharray": dashed ? "4 3" : null,
      }),
      points.map((row) => [
        svg("line", { x1: x(row.case), x2: x(row.case), y1: y(row.low_ns), y2: y(row.high_ns) }),
        svg(
          "circle",
          { cx: x(row.case), cy: y(row.time_ns), r: 3, "pointer-events": "all" },
          svg(
            "title",
            {},
            `${row.case.text}\n${row.backend} ${row.algorithm}: ${duration(row.time_ns)}`,
          ),
        ),
      ]),
    );
  const every = Math.ceil(
    (places.size * (most(sweep.points, (c) => sweep.label(c).length) + 1) * 6.5) / (width - left),
  );
  return html(
    "figure",
    {},
    html(
      "figcaption",
      {},
      html("b", {}, `${sweep.op} by ${sweep.keys.toReversed().join(", with ")}`),
      remark(html("code", {}, sweep.fixed)),
    ),
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, role: "img" },
      ticks(low, high).map((tick) => [
        svg("line", { class: "grid", x1: left, x2: width, y1: y(tick), y2: y(tick) }),
        svg(
          "text",
          { x: left - 6, y: Math.max(y(tick) + 4, 9), "text-anchor": "end" },
          duration(tick),
        ),
      ]),
      sweep.points
        .filter((_, i) => i % every === 0)
        .map((point) =>
          svg(
            "text",
            { x: x(point.case), y: height - 5, "text-anchor": "middle" },
            sweep.label(point),
          ),
        ),
      sweep.first.map(line(true)),
      sweep.best.map(line(false)),
    ),
  );
}
