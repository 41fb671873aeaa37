// Spins in outer > leaf.
function leaf(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function outer(ms) {
  const start = process.cpuUsage();
  let sum = 0;
  while (process.cpuUsage(start).user < ms * 1000) sum += leaf(200000);
  return sum;
}

outer(400);
