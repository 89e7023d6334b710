// The filters, which redraw every section.

const SHOWN = new Map([
  ["All results", () => true],
  ["Winners", (row) => row.standing === "winner"],
  ["Each backend’s best", (row) => row.backend_best],
  ["First choices", (row) => row.first_choice],
  ["Failures", fails],
  ["Unsupported", (row) => row.verdict === "unsupported"],
]);

const form = document.getElementById("filters");

function draw() {
  const { setup, find, op, backend, show } = Object.fromEntries(new FormData(form));
  const words = find.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (row) =>
    [
      row.case.text,
      row.case.name,
      row.backend,
      row.algorithm,
      row.verdict,
      row.declares,
      row.right_if,
      row.reason,
    ]
      .join(" ")
      .toLowerCase();
  const rows = allRows.filter(
    (row) =>
      row.case.setup === Number(setup) &&
      (!op || row.case.op === op) &&
      (!backend || row.backend === backend) &&
      SHOWN.get(show)(row) &&
      words.every((word) => text(row).includes(word)),
  );
  const sections = {
    tally,
    about: () => describe(about.setups[setup]),
    failures,
    matrix,
    shares,
    errors,
    sweeps,
    results,
  };
  for (const [id, section] of Object.entries(sections))
    document.getElementById(id).replaceChildren(html("span", {}, section(rows)));
}

function offer(name, choices) {
  form.elements[name].append(
    ...choices.map(([value, text]) => html("option", { value }, text ?? value)),
  );
}

offer(
  "setup",
  about.setups.map((setup, i) => [
    i,
    setup.unlike ? `${setup.machine} (${setup.unlike})` : setup.machine,
  ]),
);
offer("op", [
  ["", "All ops"],
  ...[...new Set(allRows.map((row) => row.case.op))].map((op) => [op]),
]);
offer("backend", [["", "All backends"], ...labels.map((label) => [label])]);
offer(
  "show",
  [...SHOWN.keys()].map((name) => [name]),
);
form.elements.setup.hidden = about.setups.length < 2;
form.addEventListener("input", draw);
form.addEventListener("submit", (event) => event.preventDefault());
draw();
