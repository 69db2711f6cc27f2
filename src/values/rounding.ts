/**
 * What becomes of the digits that are dropped. `up` and `down` go away from zero and towards it, and `ceiling` and `floor`
 * towards the greater and the lesser number. The `half-` modes take the nearer neighbour, and say where a tie goes.
 */
export type RoundingMode = "half-even" | "half-up" | "half-down" | "up" | "down" | "ceiling" | "floor";

const MODES: readonly RoundingMode[] = ["half-even", "half-up", "half-down", "up", "down", "ceiling", "floor"];

export function checkRoundingMode(mode: RoundingMode): void {
  if (MODES.includes(mode)) return;
  throw new TypeError(`Name a rounding mode, as in round(2, "half-even"). The modes are: ${MODES.join(", ")}.`);
}

/** Whether an inexact quotient that was cut towards zero gains a unit. `pastHalf` has the sign of the lost fraction less a half. */
export function roundsAway(mode: RoundingMode, isNegative: boolean, isOdd: boolean, pastHalf: number): boolean {
  switch (mode) {
    case "half-even":
      return pastHalf > 0 || (pastHalf === 0 && isOdd);
    case "half-up":
      return pastHalf >= 0;
    case "half-down":
      return pastHalf > 0;
    case "up":
      return true;
    case "down":
      return false;
    case "ceiling":
      return !isNegative;
    default:
      return isNegative;
  }
}
