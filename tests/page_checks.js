// Runs in the report of tests/stored, after the page's own script, and leaves TAP in its place.

const all = (selector) => [...document.querySelectorAll(selector)];
const text = (selector) => document.querySelector(selector).textContent;
const column = (id, place) =>
  all(`#${id} tbody td:nth-child(${place})`).map((cell) => cell.firstChild?.textContent);
const press = (id, title) =>
  all(`#${id} button`)
    .find((button) => button.textContent.startsWith(title))
    .click();

function choose(name, value) {
  const control = document.forms[0].elements[name];
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
}

function same(got, wanted) {
  if (JSON.stringify(got) !== JSON.stringify(wanted))
    throw new Error(`${JSON.stringify(got)} is not ${JSON.stringify(wanted)}`);
}

const checks = {
  failures_come_first() {
    same(text("main h2"), "Failures");
    same(column("failures", 3), ["scales"]);
  },
  the_matrix_has_a_column_for_each_backend() {
    same(
      all("#matrix th").map((cell) => cell.textContent),
      ["op", "cases", "cpu_ref", "onednn", "faulty"],
    );
    same(column("matrix", 1), ["conv.fwd", "softmax.fwd", "adam"]);
  },
  the_shares_add_up() {
    same(
      Math.abs(
        column("shares", 3).reduce((sum, share) => sum + Number.parseFloat(share), 0) - 100,
      ) < 1.5,
      true,
    );
  },
  a_sweep_is_found_though_two_keys_move_and_one_value_is_the_default() {
    const chart = all("figure").find((figure) =>
      figure.textContent.startsWith("conv.fwd by dilation, with pad"),
    );
    same(
      [...chart.querySelectorAll("text[text-anchor=middle]")].map((label) => label.textContent),
      ["1", "4", "16"],
    );
    same(
      all("figure b").some((title) => title.textContent === "softmax.fwd by layout"),
      true,
    );
  },
  filters_narrow_every_section() {
    choose("find", "ADAM");
    same([column("matrix", 1), text("#failures")], [["adam"], "None."]);
    choose("find", "");
    choose("backend", "onednn");
    choose("show", "Unsupported");
    same(column("results", 1), ["adam x=64"]);
    choose("backend", "");
    choose("show", "All results");
  },
  a_heading_sorts_by_number_in_both_directions() {
    const times = () =>
      column("results", 5)
        .filter(Boolean)
        .map((time) => Number.parseFloat(time) * { n: 1, µ: 1e3, m: 1e6 }[time.at(-2)]);
    press("results", "time");
    const rising = times();
    same([rising.length > 10, rising], [true, rising.toSorted((a, b) => a - b)]);
    press("results", "time");
    same(times(), rising.toReversed());
  },
  another_machine_is_apart_and_its_text_stays_text() {
    same(text("#results").includes("<img"), false);
    choose("setup", "1");
    same(text("#failures").includes('/script><img src=x onerror="document.title=1">'), true);
    same(column("results", 1), ["copy x=1", "copy x=1"]);
    same([all("img, i").length, document.title], [0, "opmatch report"]);
  },
};

const lines = Object.entries(checks).map(([name, check]) => {
  try {
    check();
    return `ok page/${name}`;
  } catch (error) {
    return `not ok page/${name}\n# ${error.message}`;
  }
});
document.body.textContent = ["", ...lines, `1..${lines.length}`, ""].join("\n");
