import { BatchError } from "../../errors/errors.ts";

/** Real data is 5 to 50 times its compressed size, and deflate reaches about 1,000. */
const MAX_EXPANSION = 200;
const ALWAYS_ALLOWED = 16 * 1024 * 1024;

/** Refuses `size` bytes that came from `stored`. `what` is the subject of the message. */
export function checkExpansion(what: string, stored: number, size: number, maxExpansion = MAX_EXPANSION): void {
  if (size <= Math.max(ALWAYS_ALLOWED, stored * maxExpansion)) return;
  throw new BatchError(
    "EXPANSION_TOO_LARGE",
    `${what} would grow from ${stored} to ${size} bytes or more, past the limit of ${maxExpansion} times. ` +
      "If it is meant to, raise `maxExpansion`.",
  );
}
