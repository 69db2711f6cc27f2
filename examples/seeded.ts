/** Dice for one record. Each roll gives a whole number below `sides`, and the same arguments always give the same rolls. */
export function dice(seed: number, record = 0): (sides: number) => number {
  let state = scramble(scramble(seed) + record);
  return (sides) => scramble(++state) % sides;
}

function scramble(value: number): number {
  for (let round = 0; round < 3; round++) value = Math.imul(value ^ (value >>> 15), 0x2c1b3c6d) + 1;
  return (value ^ (value >>> 15)) >>> 0;
}
