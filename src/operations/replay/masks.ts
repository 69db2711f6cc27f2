import { JobOperationError } from "../../domain/launch-errors.ts";
import { asShown, textOf, type Reject } from "../../domain/reject.ts";

const MASK = "***";

/** A correction with the values that its masks stood for, and those values. */
export interface Unmasked {
  readonly text: string;
  readonly hidden: readonly string[];
}

/** A person corrects a record as it is shown. Each mask that is left gets its value back, or the text is refused. */
export function unmask(reject: Reject, given: string): Unmasked {
  const [real, shown] = [textOf(reject) ?? "", textOf(asShown(reject)) ?? ""];
  if (given === shown || given === real) return { text: real, hidden: [] };
  const parts = given.split(MASK);
  if (real === shown || parts.length === 1) return { text: given, hidden: [] };
  const hidden = hiddenIn(real, shown.split(MASK));
  if (hidden?.length === parts.length - 1)
    return { text: parts.map((part, at) => part + (hidden[at] ?? "")).join(""), hidden };
  throw new JobOperationError(
    `It cannot be told what each ${MASK} in the correction of reject ${reject.id} stands for. ` +
      `${hidden ? "Leave all of its masks as they are shown, or write" : "Write"} the value in the place of each.`,
  );
}

/** What `real` has between the `parts` that are shown of it, if there is just one way to place those. */
function hiddenIn(real: string, [head = "", ...parts]: readonly string[]): string[] | undefined {
  const tail = parts.pop();
  if (tail === undefined || !real.startsWith(head) || !real.slice(head.length).endsWith(tail)) return undefined;
  const text = real.slice(head.length, real.length - tail.length);
  const hidden: string[] = [];
  let [left, right] = [0, text.length];
  const latest = parts
    .toReversed()
    .map((part) => (right = text.lastIndexOf(part, right - part.length)))
    .reverse();
  for (const [at, part] of parts.entries()) {
    const start = text.indexOf(part, left);
    if (start < 0 || start !== latest[at]) return undefined;
    hidden.push(text.slice(left, start));
    left = start + part.length;
  }
  return [...hidden, text.slice(left)];
}
