import { now } from "../browser/clock.ts";
import { store } from "../browser/store.ts";

/** Why the page cannot be kept up to date, and when it last was, if ever. */
export const outage = store<{ readonly message: string; readonly since: number | undefined } | null>(null);

/** Some paths answer without the database, so one read's success does not end another's outage. */
const failing = new Set<object>();
let lastAnswer: number | undefined;

export function noteOutage(reader: object, message: string): void {
  failing.add(reader);
  outage.set({ message, since: lastAnswer });
}

export function noteAnswer(reader: object): void {
  failing.delete(reader);
  if (failing.size > 0) return;
  lastAnswer = now();
  outage.set(null);
}

export function forgetReader(reader: object): void {
  failing.delete(reader);
}
