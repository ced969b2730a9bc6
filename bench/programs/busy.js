// Compiled JavaScript that calls into the runtime, and is called back by it.
function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

let total = 0;
for (let round = 0; round < 150; round++) {
  const rows = Array.from({ length: 5000 }, (_, id) => ({ id, name: `row ${(id * round) % 977}` }));
  rows.sort((first, second) => (first.name < second.name ? -1 : 1));
  total += JSON.parse(JSON.stringify(rows)).length + fibonacci(27);
  total += rows.filter((row) => /7+$/.test(row.name)).length;
}
if (total < 0) throw new Error("unreachable");
