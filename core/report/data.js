// The results, as html.c wrote them into the page.

const [about, ...cases] = document
  .getElementById("data")
  .textContent.split("\n")
  .map((line) => JSON.parse(line));
export const allRows = cases.flatMap(([setup, text, name, count, rows]) => {
  const c = { setup, text, name, count, op: text.split(" ")[0] };
  return rows.map((cells) => {
    const row = { case: c };
    for (const [i, column] of about.columns.entries()) row[column] = cells[i];
    return row;
  });
});
