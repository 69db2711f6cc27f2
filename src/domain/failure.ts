import { BatchError, causeChain, codeOf, describeOrigin, messageOf, type Origin } from "../errors/errors.ts";
import { redact } from "../secrets/redact.ts";
import type { Phase } from "./step-execution.ts";

/** One error as plain data, without passwords. */
export interface ErrorRecord {
  readonly name: string;
  readonly message: string;
  readonly code?: string | undefined;
  readonly stack?: string | undefined;
}

/** Where in a job an error arose, as far as that is known. */
export interface FailureSite {
  readonly step?: string | undefined;
  readonly phase?: Phase | undefined;
  /** The record at fault or, if `lastLine` is given, the first of the records among which it is. */
  readonly origin?: Origin | undefined;
  readonly lastLine?: number | undefined;
  /** The item at fault, as JSON. */
  readonly item?: string | undefined;
}

/** An error that failed a step or job, as it is stored. */
export interface Failure extends ErrorRecord, FailureSite {
  /** Its causes, outermost first. */
  readonly causes: readonly ErrorRecord[];
}

const MAX_TEXT = 8000;

export function toFailure(error: unknown, site: FailureSite = {}): Failure {
  const chain = causeChain(error);
  const origin = site.origin ?? chain.find((link) => link instanceof BatchError)?.origin;
  return {
    ...toErrorRecord(error),
    ...site,
    origin: origin && { source: redact(origin.source), line: origin.line, raw: origin.raw && storable(origin.raw) },
    item: site.item && storable(site.item),
    causes: chain.slice(1).map(toErrorRecord),
  };
}

function toErrorRecord(error: unknown): ErrorRecord {
  const message = storable(messageOf(error));
  if (!(error instanceof Error)) return { name: "Error", message };
  return { name: error.name, message, code: codeOf(error), stack: error.stack && storable(error.stack) };
}

/** Text that any database will take, so that a strange message can never keep a failure from being recorded. */
export function storable(text: string, limit = MAX_TEXT): string {
  const clean = redact(text.slice(0, 2 * limit)).replaceAll("\0", "\uFFFD");
  return (clean.length > limit ? `${clean.slice(0, limit - 1)}…` : clean).toWellFormed();
}

export function isLateStatement({ code }: Failure): boolean {
  return code === "LATE_STATEMENT";
}

/** For example `orders.csv:12` or `orders.csv:1001-2000`. */
export function describeSite({ origin, lastLine }: FailureSite): string | undefined {
  return origin && describeOrigin(origin) + (lastLine === undefined ? "" : `-${lastLine}`);
}

/** The failure on one line: where, then what. */
export function describeFailure(failure: Failure): string {
  const place = describeSite(failure);
  const step = failure.step === undefined ? "" : `Step "${failure.step}": `;
  return step + (place === undefined || failure.message.includes(place) ? "" : `${place}: `) + failure.message;
}
