import { hash } from "node:crypto";
import type { Alerts, Deadline } from "../../definition/alerts.ts";
import { Timetable } from "../../definition/timetable.ts";
import type { Alert } from "../../domain/alert.ts";
import { isRunning } from "../../domain/batch-status.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import type { Sql } from "../../domain/sql.ts";
import * as cursor from "../../repository/alerts/alert-cursor.ts";
import { isRaised, raise } from "../../repository/alerts/deliveries.ts";
import {
  hasLostOwner,
  loadExecutionState,
  loadExecutionStates,
  type ExecutionState,
} from "../../repository/history/execution-state.ts";
import type { Store } from "../../repository/job-repository.ts";
import { isVisibleFromHere, readLease, watchLease } from "../../repository/launches/lease.ts";
import { repositoryTime } from "../../repository/rows.ts";
import { ageMilliseconds } from "../../values/duration.ts";

/** What an alert is about. With its kind, `subject` makes its id. */
interface Finding extends Pick<Alert, "kind" | "executionId" | "time" | "message"> {
  readonly subject: unknown;
}

/**
 * Reads one job's history, and stores the alerts that it calls for in the transaction that moves the cursor. An alert's
 * id follows from what it is about, so any number of these may watch one repository.
 */
export class AlertWatch {
  readonly #store: Store;
  readonly #job: string;
  readonly #alerts: Alerts;
  readonly #dashboard: string;
  readonly #deadlines: readonly (readonly [Deadline, Timetable])[];

  constructor(store: Store, job: string, alerts: Alerts, dashboard: string) {
    this.#store = store;
    this.#job = job;
    this.#alerts = alerts;
    this.#dashboard = (alerts.dashboard ?? dashboard).replace(/\/?$/, "/");
    this.#deadlines = (alerts.deadlines ?? []).map((each) => [
      each,
      new Timetable(each.cron, each.timeZone ?? "UTC", `Job "${job}": the deadline "${each.cron}"`),
    ]);
  }

  async look(signal: AbortSignal | undefined): Promise<void> {
    for (const [deadline, timetable] of this.#deadlines) await this.#checkDeadline(deadline, timetable, signal);
    for (let after = 0; ;) {
      const unread = await cursor.unreadAfter(this.#store, this.#job, after);
      if (unread.length === 0) return;
      const ids = unread.map(({ id }) => id);
      const executions = await loadExecutionStates(this.#store, ids);
      const findings = await Promise.all(
        executions.flatMap((each) => [this.#ending(each, signal), this.#rejects(each)]),
      );
      const ended = unread.filter(({ id }) => executions.some((each) => each.id === id && !isRunning(each.status)));
      await this.#commit(
        findings,
        ended.map((each) => cursor.markRead(this.#store, each)),
      );
      after = Math.max(...ids);
    }
  }

  async #ending(execution: ExecutionState, signal: AbortSignal | undefined): Promise<Finding | undefined> {
    const { id, job, state, exitCode, ranUntil: time } = execution;
    const { on = ["failure", "crash"] } = this.#alerts;
    const about = { subject: id, executionId: id, time };
    if (exitCode === CRASHED || hasLostOwner(execution)) {
      if (!on.includes("crash") || (await isRaised(this.#store, this.#idOf("crash", id)))) return undefined;
      if (hasLostOwner(execution) && !(await this.#staysLost(execution, signal))) return undefined;
      return { ...about, kind: "crash", message: `Execution ${id} of job "${job}" has lost its process.` };
    }
    if ((state !== "FAILED" && state !== "UNKNOWN") || !on.includes("failure")) return undefined;
    const { step, name, code = name } = (await cursor.lastFailure(this.#store, id)) ?? {};
    const where = step === undefined ? "" : ` in step "${step}"`;
    // The job's own errors may have anything for a code.
    const why = /^[A-Za-z_]{1,60}$/.test(code ?? "") ? ` (${code})` : "";
    return { ...about, kind: "failure", message: `Execution ${id} of job "${job}" has failed${where}${why}.` };
  }

  async #staysLost({ id, instanceId, state }: ExecutionState, signal: AbortSignal | undefined): Promise<boolean> {
    // Its process may have ended it and exited since its row was read.
    if (state === "CRASHED") return (await loadExecutionState(this.#store, id)).state === "CRASHED";
    // After an outage of the database every lease looks lapsed. And a process that this host can see is only busy.
    const lease = await readLease(this.#store, instanceId);
    if (lease?.executionId !== id || isVisibleFromHere(lease)) return false;
    return (await watchLease(this.#store, lease, signal)) === "lapsed";
  }

  async #rejects({ id, instanceId, ranUntil: time }: ExecutionState): Promise<Finding | undefined> {
    const { rejects } = this.#alerts;
    if (rejects === undefined || (await isRaised(this.#store, this.#idOf("rejects", instanceId)))) return undefined;
    if (!(await cursor.hasMoreRejects(this.#store, instanceId, rejects))) return undefined;
    const message = `The instance of execution ${id} of job "${this.#job}" has more rejects than the ${rejects} allowed.`;
    return { kind: "rejects", subject: instanceId, executionId: id, time, message };
  }

  /** Each time that has passed is judged by what had come by then, however late that is done. */
  async #checkDeadline(deadline: Deadline, timetable: Timetable, signal: AbortSignal | undefined): Promise<void> {
    const { expect, cron, timeZone = "UTC", within } = deadline;
    const key = this.#idOf(`missed-${expect}`, [cron, timeZone, within]);
    const now = await repositoryTime(this.#store);
    const checked = await cursor.checkedUpTo(this.#store, key, now);
    for (let to = timetable.after(checked); to !== undefined && to <= now; to = timetable.after(to)) {
      signal?.throwIfAborted();
      const from = within === undefined ? (timetable.upTo(to - 1) ?? 0) : to - ageMilliseconds(within, "within");
      const hasCome = await (expect === "run" ? cursor.hasCompleted : cursor.hasArrived)(this.#store, this.#job, {
        from,
        to,
      });
      const time = new Date(to);
      const what =
        expect === "run" ? `No run of job "${this.#job}" had completed` : `No file had come for job "${this.#job}"`;
      const message = `${what} by its deadline of ${time.toLocaleString("sv", { timeZone })} ${timeZone}.`;
      const missed: Finding = { kind: `missed-${expect}`, subject: [key, to], executionId: null, time, message };
      await this.#commit(hasCome ? [] : [missed], [cursor.markChecked(this.#store, key, to)]);
    }
  }

  async #commit(findings: readonly (Finding | undefined)[], moves: readonly Sql[]): Promise<void> {
    const raised = findings
      .filter((each) => each !== undefined)
      .map((each) => raise(this.#store, this.#alertOf(each), this.#alerts.to));
    if (raised.length + moves.length > 0) await this.#store.database.execute(...raised, ...moves);
  }

  #alertOf({ subject, ...finding }: Finding): Alert {
    const { kind, executionId } = finding;
    const page = executionId === null ? `jobs/${encodeURIComponent(this.#job)}` : `executions/${executionId}`;
    return { ...finding, id: this.#idOf(kind, subject), job: this.#job, link: `${this.#dashboard}#/${page}` };
  }

  #idOf(kind: Alert["kind"], subject: unknown): string {
    return hash("sha256", JSON.stringify([this.#store.id, this.#job, kind, subject]), "hex").slice(0, 32);
  }
}
