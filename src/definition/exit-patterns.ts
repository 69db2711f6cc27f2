import { COMPLETED_WITH_SKIPS } from "../domain/exit-status.ts";

/** Whether a pattern of `on` is meant for failures. A bare wildcard is not. */
export function namesFailed(pattern: string): boolean {
  return pattern.includes("FAILED");
}

/**
 * The pattern that catches an exit code, if any does. The one with the most literal characters wins, then the one
 * with fewer `*`, then the first.
 */
export function choosePattern(patterns: readonly string[], code: string, failed: boolean): string | undefined {
  const [best] = patterns
    .filter((pattern) => (!failed || namesFailed(pattern) || pattern === code) && toRegExp(pattern).test(code))
    .sort((a, b) => literals(b) - literals(a) || stars(a) - stars(b));
  return code === COMPLETED_WITH_SKIPS && !namesSkips(patterns) ? choosePattern(patterns, "COMPLETED", false) : best;
}

/** Whether one of the patterns tells a step with skips from one without. */
export function namesSkips(patterns: readonly string[]): boolean {
  return patterns.map(toRegExp).some((pattern) => pattern.test(COMPLETED_WITH_SKIPS) && !pattern.test("COMPLETED"));
}

function toRegExp(pattern: string): RegExp {
  const source = pattern
    .replace(/[\\^$.+()[\]{}|]/g, "\\$&")
    .replace(/\*+/g, ".*")
    .replaceAll("?", ".");
  return new RegExp(`^${source}$`, "su");
}

function literals(pattern: string): number {
  return pattern.replace(/[*?]/g, "").length;
}

function stars(pattern: string): number {
  return pattern.split("*").length - 1;
}
