// Compiles one function after another, and collects each, so that node uses their addresses again.
// It prints its pid, and then the time at which each function was done, on the monotonic clock.
const ends = [];
for (let round = 0; round < 40; round++) {
  const body = "let s = 1; for (let i = 0; i < n; i++) s = (s * 33 + i) | 0; return s;";
  const work = new Function(`return function work_${round}(n) { ${body} }`)();
  const start = process.cpuUsage().user;
  while (process.cpuUsage().user - start < 25000) work(200000);
  ends.push(Number(process.hrtime.bigint()) / 1e9);
  gc();
}
console.log(process.pid, ...ends);
