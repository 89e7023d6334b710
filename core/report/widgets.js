// Building blocks. All text enters the page through text nodes, so none of it can be markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

// The parser gives this element the namespace that its kin need.
const svgSample = html("template");
svgSample.innerHTML = "<svg></svg>";

export function svg(tag, attributes = {}, ...children) {
  const namespace = svgSample.content.firstChild.namespaceURI;
  return fill(document.createElementNS(namespace, tag), attributes, children);
}

export const styled = (style, ...children) => html("span", { class: style }, children);
export const remark = (...children) => html("div", { class: "faint" }, children);
export const swatch = (colour) => html("span", { class: "key", style: `background:${colour}` });

function scaled(value, step, units) {
  if (value == null) return "";
  const power = Math.max(
    0,
    Math.min(Math.floor(Math.log(value * 1.0005) / Math.log(step)), units.length - 1),
  );
  return `${Number((value / step ** power).toPrecision(3))} ${units[power]}`;
}

export const duration = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const rate = (value, unit) =>
  scaled(
    value,
    1000,
    ["", "k", "M", "G", "T", "P"].map((prefix) => prefix + unit),
  );
export const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
export const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);
export const most = (items, measure) =>
  items.reduce((peak, item) => Math.max(peak, measure(item)), -Infinity);

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

// Lengths are shares of the track.
export function bar(length, colour, low, high) {
  const at = (share) => `${100 * Math.min(share, 1)}%`;
  return html(
    "div",
    { class: "track" },
    html("div", { style: `width:${at(length)};background:${colour}` }),
    low != null &&
      html("div", {
        class: "whisker",
        style: `left:${at(low)};width:calc(${at(high)} - ${at(low)})`,
      }),
  );
}

// Draws items into `list` a batch at a time, since there may be far too many for one page.
export function batches(list, items, batch, draw) {
  let shown = 0;
  const button = html("button", { type: "button", class: "more", click: showMore });
  function showMore() {
    list.append(...items.slice(shown, shown + batch).map(draw));
    shown += batch;
    button.textContent = `Show more (${items.length - shown} left)`;
    button.hidden = shown >= items.length;
  }
  showMore();
  return button;
}

const collator = new Intl.Collator("en", { numeric: true });

// Empty values come last in either direction.
function sorted(items, value, direction) {
  const order = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  return items
    .map((item) => [value(item), item])
    .sort(([a], [b]) =>
      a == null || b == null ? (a == null) - (b == null) : direction * order(a, b),
    )
    .map(([, item]) => item);
}

const orders = new Map(); // by each table's name, so that a filter leaves its order alone

// A column has a title, a `value` to sort by, and perhaps a `cell` to show in its place and a `style`.
export function table(name, columns, items, batch = 100) {
  const holder = html("div");
  function draw() {
    const [title, direction] = orders.get(name) ?? [];
    const by = columns.find((column) => column.title === title);
    const heading = (column) =>
      html(
        "th",
        {
          class: column.style,
          "aria-sort": column === by ? (direction > 0 ? "ascending" : "descending") : null,
        },
        html(
          "button",
          { type: "button", click: () => sortBy(column.title, column === by ? -direction : 1) },
          column.title,
        ),
      );
    const row = (item) =>
      html(
        "tr",
        {},
        columns.map((column) =>
          html("td", { class: column.style }, (column.cell ?? column.value)(item)),
        ),
      );
    const body = html("tbody");
    const more = batches(body, by ? sorted(items, by.value, direction) : items, batch, row);
    holder.replaceChildren(
      html("table", {}, html("thead", {}, html("tr", {}, columns.map(heading))), body),
      more,
    );
  }
  function sortBy(title, direction) {
    orders.set(name, [title, direction]);
    draw();
  }
  draw();
  return holder;
}
