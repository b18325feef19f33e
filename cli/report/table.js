const table = document.querySelector("#lookup table");
const body = table.tBodies[0];
const rows = [...body.rows];
const search = document.querySelector("#lookup input");

search.parentElement.hidden = false;
search.addEventListener("input", () => {
  const wanted = search.value.trim().toLowerCase();
  for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  document.querySelector("#lookup .absent").hidden = rows.some(row => !row.hidden);
});

const headers = [...table.tHead.rows[0].cells];
for (const [column, header] of headers.entries()) {
  const numeric = header.classList.contains("number");
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  button.addEventListener("click", () => {
    const down = header.ariaSort ? header.ariaSort === "ascending" : numeric;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = down ? "descending" : "ascending";
    const order = (a, b) => numeric
      ? a.dataset.value - b.dataset.value
      : a.textContent.localeCompare(b.textContent, undefined, {numeric: true});
    body.append(...[...rows].sort((a, b) => (down ? -1 : 1) * order(a.cells[column], b.cells[column])));
  });
}
