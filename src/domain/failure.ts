import { BatchError, causeChain, codeOf, describeOrigin, messageOf, type Origin, isError } from "../errors/errors.ts";
import {
  hideQuoted,
  hideValues,
  maskJson,
  maskMessage,
  valuesInJson,
  valuesInText,
} from "../secrets/record-content.ts";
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
  const raw = origin?.sensitive?.masked ?? origin?.raw;
  const [own, ...causes] = chain.map((link) => toErrorRecord(link, origin)) as [ErrorRecord, ...ErrorRecord[]];
  return {
    ...own,
    ...site,
    origin: origin && { source: redact(origin.source), line: origin.line, raw: raw && storable(raw) },
    item: site.item && storable(maskJson(site.item, origin)),
    causes,
  };
}

function toErrorRecord(error: unknown, origin: Origin | undefined): ErrorRecord {
  const message = storable(maskMessage(messageOf(error), origin));
  if (!isError(error)) return { name: "Error", message };
  const stack = error.stack && origin?.sensitive ? stackWith(error, message) : error.stack;
  return { name: error.name, message, code: codeOf(error), stack: stack && storable(stack) };
}

/** An error's frames below another message. */
function stackWith({ name, stack = "" }: Pick<ErrorRecord, "name" | "stack">, message: string): string {
  return [`${name}: ${message}`, ...stack.split("\n").filter((line) => /^\s+at /.test(line))].join("\n");
}

/** The codes of the errors that may quote a record which they do not name. */
const QUOTING = ["DATABASE_FAILED", "PARSE_FAILED", "VALIDATION_FAILED", "SKIP_LIMIT_EXCEEDED"];

/** These go on to tell of other failures, whose records are not at hand. This finds the end of their own part. */
const OWN_PART: Readonly<Record<string, RegExp>> = {
  SKIP_LIMIT_EXCEEDED: /\nBad records before it/,
  PARTITION_FAILED: / Step "/,
  JOB_FAILED: /(?<=execution \d+\.) /,
};

/** A failure for a log or a span, which name a record's place and not its content. */
export function withoutContent(failure: Failure): Failure {
  const { origin, item, causes, ...rest } = failure;
  const mayQuote = origin ?? item ?? [failure, ...causes].find(({ code = "" }) => QUOTING.includes(code));
  const values = [...valuesInText(origin?.raw ?? ""), ...valuesInJson(item ?? "")];
  const clean = (error: ErrorRecord): ErrorRecord => {
    const end = OWN_PART[error.code ?? ""];
    if (!mayQuote && !end) return error;
    const [own = ""] = end ? error.message.split(end) : [error.message];
    const message = end && error.code !== "SKIP_LIMIT_EXCEEDED" ? own : hideValues(hideQuoted(own), values);
    return { ...error, message, stack: error.stack && stackWith(error, message) };
  };
  const isAround = ({ code }: ErrorRecord): boolean => code === "PARTITION_FAILED" || code === "JOB_FAILED";
  const around = [failure, ...causes].findIndex(isAround);
  return {
    ...clean(rest),
    origin: origin && { source: origin.source, line: origin.line },
    causes: causes.slice(0, around < 0 ? undefined : around).map(clean),
  };
}

/** The message of anything that was thrown, for a log. Of a job that has failed, it tells the last failure. */
export function loggedMessage(error: unknown, site?: FailureSite): string {
  const { message } = withoutContent(toFailure(error, site));
  const { execution } = Object(error) as { execution?: { failures?: readonly Failure[] } };
  const last = codeOf(error) === "JOB_FAILED" ? execution?.failures?.at(-1) : undefined;
  return last ? `${message} ${describeFailure(withoutContent(last))}` : message;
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
