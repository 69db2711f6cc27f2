import { hash } from "node:crypto";

/** Dice for one record. Each roll gives a whole number below `sides`, and the same names always give the same rolls. */
export function dice(...names: readonly (string | number)[]): (sides: number) => number {
  let state = Number.parseInt(hash("md5", names.join("/")).slice(0, 8), 16);
  return (sides) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * sides);
  };
}
