import type { AlertReceiver } from "../domain/alert.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { ageMilliseconds, type Duration } from "../values/duration.ts";
import { checkKeys, checkWhole, isVariable } from "../values/option-checks.ts";
import { isPlainObject } from "../values/value-kinds.ts";

/** Where to report, and what. `batchwright serve` and `batchwright alerts` send the reports. */
export interface Alerts {
  readonly to: readonly AlertReceiver[];
  /** Which endings to report. The default is both. */
  readonly on?: readonly ("failure" | "crash")[] | undefined;
  /** Reports an instance that has more rejects than this. */
  readonly rejects?: number | undefined;
  readonly deadlines?: readonly Deadline[] | undefined;
  /** The URL by which people reach the dashboard. The default is where `serve` listens. */
  readonly dashboard?: string | undefined;
}

/** Times by each of which a run must have completed, or a file must have come to the inbox. */
export interface Deadline {
  readonly expect: "run" | "file";
  /** As in a schedule. */
  readonly cron: string;
  /** Default `UTC`. */
  readonly timeZone?: string | undefined;
  /** How long before the deadline it may have come. The default is any time since the deadline before. */
  readonly within?: Duration | undefined;
}

const isAddress = (value: unknown): boolean => typeof value === "string" && /^[^\s@,;<>"]+@[^\s@,;<>"]+$/.test(value);

/** The fields of each kind of receiver. */
const RECEIVERS: readonly Readonly<Record<string, (value: unknown) => boolean>>[] = [
  { webhook: isVariable },
  { slack: isVariable },
  { email: isAddress, from: isAddress, smtp: isVariable },
];

function isReceiver(given: unknown): boolean {
  if (!isPlainObject(given)) return false;
  return RECEIVERS.map((fields) => Object.entries(fields)).some(
    (fields) => fields.length === Object.keys(given).length && fields.every(([name, isFit]) => isFit(given[name])),
  );
}

/** No message shows a wrong value, which may be a secret URL. Whoever sends the alerts checks each cron expression. */
export function checkAlerts(alerts: Alerts, hasInbox: boolean, what: string): void {
  const refuse = (why: string): Error => new JobDefinitionError(`${what}: alerts.${why}.`);
  const isListOf = (list: unknown, isFit: (each: unknown) => boolean): boolean =>
    Array.isArray(list) && list.every(isFit);
  checkKeys(alerts, ["to", "on", "rejects", "deadlines", "dashboard"], `${what}: alerts`);
  const { to, on = [], rejects, deadlines = [], dashboard } = alerts;
  if (!isListOf(to, isReceiver) || to.length === 0) {
    throw refuse(
      'to is a list of { webhook: "VARIABLE" }, { slack: "VARIABLE" } and { email, from, smtp: "VARIABLE" }, ' +
        "each with the name of the environment variable that holds its URL, and with one plain address in each field",
    );
  }
  if (!isListOf(on, (each) => each === "failure" || each === "crash"))
    throw refuse('on is a list of "failure" and "crash"');
  if (rejects !== undefined) checkWhole(rejects, 0, Number.MAX_SAFE_INTEGER, `${what}: alerts.rejects`);
  if (dashboard !== undefined && !(/^https?:\/\/[^\s@?#|<>]+$/.test(dashboard) && URL.canParse(dashboard))) {
    throw refuse('dashboard is a URL without a password or a query, such as "https://batch.example.com"');
  }
  const isDeadline = (each: unknown): boolean =>
    isPlainObject(each) && typeof each.cron === "string" && (each.expect === "run" || each.expect === "file");
  if (!isListOf(deadlines, isDeadline))
    throw refuse('deadlines is a list, such as [{ expect: "run", cron: "0 6 * * *" }]');
  for (const deadline of deadlines) {
    checkKeys(deadline, ["expect", "cron", "timeZone", "within"], `${what}: a deadline`);
    if (deadline.within !== undefined) ageMilliseconds(deadline.within, `${what}: a deadline's within`);
    if (deadline.expect === "file" && !hasInbox) throw refuse("deadlines expects a file, and the job has no inbox");
  }
}
