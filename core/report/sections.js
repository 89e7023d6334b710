// The page's sections, each drawn from the rows that pass the filters.

const COLOURS = [
  "#2f78c4",
  "#e08a1e",
  "#2e9e74",
  "#b05fc0",
  "#8a7a3a",
  "#3fb0c8",
  "#d4658c",
  "#7f8794",
];
const labels = [
  ...new Set(about.setups.flatMap((setup) => setup.backends.map((backend) => backend.label))),
];
const colourOf = (label) => COLOURS[labels.indexOf(label) % COLOURS.length];
const named = (label) => [swatch(colourOf(label)), label];

const fails = (row) => row.verdict !== "pass" && row.verdict !== "unsupported";
const totalTime = (rows) => sum(rows, (row) => row.time_ns * row.case.count);
const verdict = (row) => [
  styled(fails(row) ? "bad" : row.verdict === "pass" ? "" : "faint", row.verdict),
  row.expected && remark("expected"),
];

const CASE = {
  title: "case",
  style: "wide",
  value: (row) => row.case.text,
  cell: ({ case: c }) => [
    html("code", {}, c.text),
    remark([c.name, c.count > 1 && `${c.count} times`].filter(Boolean).join(", ")),
  ],
};
const BACKEND = {
  title: "backend",
  style: "word",
  value: (row) => row.backend,
  cell: (row) => named(row.backend),
};
const ALGORITHM = {
  title: "algorithm",
  style: "wide",
  value: (row) => row.algorithm,
  cell: (row) => [
    row.algorithm,
    remark(
      [row.first_choice && "first choice", row.declares, row.note, !fails(row) && row.reason]
        .filter(Boolean)
        .join("; "),
    ),
  ],
};
const VERDICT = { title: "verdict", style: "word", value: (row) => row.verdict, cell: verdict };
const numeric = (title, value, spell) => ({
  title,
  style: "number",
  value,
  cell: (item) => (value(item) == null ? "" : spell(value(item), item)),
});

export function failures(rows) {
  const failed = rows.filter(fails).sort((a, b) => a.expected - b.expected);
  const why = (row) => [
    row.right_if && `Right if it declares ${row.right_if}. `,
    row.reason,
    row.shrunk && remark("shrunk: ", html("code", {}, row.shrunk)),
    remark(html("code", {}, row.repeat)),
  ];
  return failed.length
    ? table(
        "failures",
        [
          CASE,
          BACKEND,
          ALGORITHM,
          VERDICT,
          { title: "reason", style: "wide", value: (row) => row.reason, cell: why },
        ],
        failed,
        20,
      )
    : styled("good", "None.");
}

export function matrix(rows) {
  const ops = [...groupBy(rows, (row) => row.case.op)].map(([op, all]) => ({
    op,
    cases: new Set(all.map((row) => row.case)).size,
    backends: groupBy(all, (row) => row.backend),
  }));
  const best = (item, label) => (item.backends.get(label) ?? []).filter((row) => row.backend_best);
  function cell(item, label) {
    const own = item.backends.get(label) ?? [];
    const count = (test) => own.filter(test).length;
    const [failed, passed, refused] = [
      count(fails),
      count((row) => row.verdict === "pass"),
      count((row) => row.verdict === "unsupported"),
    ];
    const timed = best(item, label);
    const wins = count((row) => row.standing === "winner");
    return [
      timed.length > 0 && [
        html("b", {}, duration(totalTime(timed))),
        timed.length < item.cases && ` for ${timed.length} of them`,
        wins > 0 && [", ", styled("good", `wins ${wins}`)],
        styled("faint", " · "),
      ],
      failed > 0 && [
        styled("bad", `${failed} failed`),
        passed + refused > 0 && styled("faint", " · "),
      ],
      styled(
        "faint",
        [passed && `${passed} pass`, refused && `${refused} unsupported`]
          .filter(Boolean)
          .join(", "),
      ),
    ];
  }
  const columns = [...new Set(rows.map((row) => row.backend))].map((label) => ({
    title: label,
    value: (item) => totalTime(best(item, label)) || null,
    cell: (item) => cell(item, label),
  }));
  return [
    table(
      "matrix",
      [
        { title: "op", style: "word", value: (item) => item.op },
        numeric("cases", (item) => item.cases, String),
        ...columns,
      ],
      ops,
    ),
    remark(
      "A time is the sum of the backend’s best algorithms, with each case’s count. Host and device backends win apart.",
    ),
  ];
}

export function shares(rows) {
  const winners = groupBy(
    rows.filter((row) => row.standing === "winner"),
    (row) => row.place,
  );
  const of = ([place, all]) => {
    const total = totalTime(all);
    const ops = [...groupBy(all, (row) => row.case.op)]
      .map(([op, own]) => ({ op, time: totalTime(own) }))
      .sort((a, b) => b.time - a.time);
    return [
      table(
        `shares on the ${place}`,
        [
          { title: "op", style: "word", value: (item) => item.op },
          numeric("time", (item) => item.time, duration),
          numeric("share", (item) => item.time / total, percent),
          {
            title: "",
            style: "wide",
            value: (item) => item.time,
            cell: (item) => bar(item.time / ops[0].time, COLOURS.at(-1)),
          },
        ],
        ops,
        12,
      ),
      remark(`The winners on the ${place} take ${duration(total)}.`),
    ];
  };
  return winners.size ? [...winners].map(of) : remark("No winner is among these results.");
}

export function errors(rows) {
  const passed = groupBy(
    rows.filter((row) => row.verdict === "pass"),
    (row) => `${row.case.op} ${row.backend}`,
  );
  const worst = [...passed.values()]
    .map((all) => all.reduce((a, b) => (b.error_ratio > a.error_ratio ? b : a)))
    .sort((a, b) => b.error_ratio - a.error_ratio);
  const track = (row) =>
    html(
      "div",
      { title: `${row.case.text}\n${row.algorithm}` },
      bar(row.error_ratio, colourOf(row.backend)),
    );
  return [
    table(
      "errors",
      [
        { title: "op", style: "word", value: (row) => row.case.op },
        BACKEND,
        numeric("worst", (row) => row.error_ratio, percent),
        { title: "", style: "wide", value: (row) => row.error_ratio, cell: track },
      ],
      worst,
      12,
    ),
    remark(
      "The largest error of any pass, beyond rounding the output. Past 100% it would be wrong.",
    ),
  ];
}

export function sweeps(rows) {
  const found = findSweeps(rows, about.defaults);
  if (!found.length)
    return remark(
      "No timed cases differ in just one key. To sweep one, bench with dilation={1,2,4} or layout={nchw,nhwc}.",
    );
  const charts = html("div", { class: "charts" });
  return [
    remark(
      "The sharpest cliffs come first. A solid line is a backend’s best, and a dashed one its first choice.",
    ),
    charts,
    batches(charts, found, 6, (sweep) => sweepChart(sweep, colourOf)),
  ];
}

export function results(rows) {
  const timed = groupBy(
    rows.filter((row) => row.time_ns),
    (row) => row.case,
  );
  function interval(row) {
    const peers = timed.get(row.case).filter((peer) => peer.place === row.place);
    const scale = Math.min(
      most(peers, (peer) => peer.high_ns),
      -6 * most(peers, (peer) => -peer.time_ns),
    );
    return bar(row.time_ns / scale, colourOf(row.backend), row.low_ns / scale, row.high_ns / scale);
  }
  const standing = (ratio, row) => [
    row.standing === "winner" || row.standing === "tie"
      ? styled("good", row.standing)
      : `${ratio.toFixed(2)}×`,
    remark(row.noisy && "noisy", row.standing === "barred" && "may not win"),
  ];
  const times = [
    numeric(
      "time",
      (row) => row.time_ns,
      (ns, row) => [duration(ns), remark(`${duration(row.low_ns)} to ${duration(row.high_ns)}`)],
    ),
    {
      title: "95% interval",
      value: (row) => (row.time_ns ? row.high_ns / row.low_ns : null),
      cell: (row) => row.time_ns && interval(row),
    },
    numeric("to winner", (row) => row.ratio, standing),
    numeric(
      "rate",
      (row) => row.flop_per_s,
      (flops, row) => [rate(flops, "FLOP/s"), remark(rate(row.bytes_per_s, "B/s"))],
    ),
    numeric("first call", (row) => row.first_call_ns, duration),
  ];
  return table(
    "results",
    [
      CASE,
      BACKEND,
      ALGORITHM,
      VERDICT,
      ...(timed.size ? times : []),
      numeric("workspace", (row) => row.workspace, size),
      numeric("error", (row) => row.error_ratio, percent),
    ],
    rows,
  );
}

export function describe(setup) {
  const options = (backend) =>
    Object.entries(backend.options ?? {})
      .map((pair) => pair.join("="))
      .join(",");
  return [
    about.gaps.map((gap) => html("p", { class: "bad" }, `Incomplete: ${gap}`)),
    about.setups.length > 1 &&
      html(
        "p",
        {},
        `These results are from ${about.setups.length} unlike machines or set-ups, which are shown one at a time.`,
      ),
    remark(
      [
        setup.machine,
        setup.cache && `${setup.cache} caches`,
        setup.cache && about.barred && `may not win: ${about.barred}`,
      ]
        .filter(Boolean)
        .join(" · "),
    ),
    setup.backends.map((backend) =>
      html(
        "p",
        {},
        named(backend.label),
        " ",
        styled(
          "faint",
          [backend.version, backend.hardware, options(backend)].filter(Boolean).join(" · "),
        ),
      ),
    ),
    Object.values(setup.definitions).map((text) => html("p", {}, html("code", {}, text))),
  ];
}

export function tally(rows) {
  const failed = rows.filter(fails).length;
  const count = (word) => rows.filter((row) => row.verdict === word).length;
  const noisy = new Set(rows.filter((row) => row.noisy).map((row) => row.case)).size;
  return [
    `${new Set(rows.map((row) => row.case)).size} cases: ${count("pass")} pass, `,
    styled(failed ? "bad" : "", `${failed} failed`),
    `, ${count("unsupported")} unsupported`,
    rows.length < allRows.length &&
      ` (of ${allRows.length} results, with ${allRows.filter(fails).length} failed)`,
    noisy > 0 && `; the machine was too noisy to tell in ${noisy}`,
  ];
}
