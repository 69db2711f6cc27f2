import { describe } from "vitest";

/** Declares suites that need the servers at these URLs, and are skipped without one. Their tag puts them in the `servers` project. */
export function describeWith(...urls: readonly (string | undefined)[]) {
  return (name: string, suite: () => unknown) =>
    describe(name, { tags: ["server"], skip: !urls.every(Boolean) }, () => void suite());
}
