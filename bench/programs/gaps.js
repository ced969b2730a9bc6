// Reads the clock in a loop for two seconds, and prints how much longer its gaps made that.
function measure(length) {
  let running = 0;
  let interrupted = 0;
  let last = performance.now();
  while (running < length) {
    const gap = performance.now() - last;
    last += gap;
    if (gap < 0.015) running += gap;
    else interrupted += gap;
  }
  return interrupted / running;
}

// The compilers work during the first.
measure(500);
console.log(measure(2000));
