/** The server refuses a larger number, even one that would round to this. */
const MAX_FLOAT = 3.4028234663852886e38;

/** The number with the fewest digits that is stored as this float: 0.1, not 0.10000000149011612. */
export function shortest(float: number): number {
  for (let digits = 6; digits <= 9; digits++) {
    const rounded = Number(float.toPrecision(digits));
    if (Math.fround(rounded) === float && Math.abs(rounded) <= MAX_FLOAT) return rounded;
  }
  return float;
}
