/** Any number of owners can share a resource. An exclusive owner has it alone. */
export type LockMode = "shared" | "exclusive";

/** One resource that a job or step holds, or waits for. */
export interface ResourceLock {
  readonly resource: string;
  readonly mode: LockMode;
  readonly state: "held" | "waiting";
  /** When it was taken, or first asked for. */
  readonly since: Date;
  readonly job: string;
  readonly instanceId: number;
  readonly executionId: number;
  /** Null for a lock of the job's own. */
  readonly step: string | null;
  /** The first that wants the resource takes it from a `dead` process, and from a `silent` one, whose lease has lapsed. */
  readonly owner: { readonly host: string; readonly pid: number; readonly state: "alive" | "silent" | "dead" };
}

/** For example `"ledger" is held (exclusive) by step "post" of job "billing" (execution 7, process 41 on db1)`. */
export function describeLock({ resource, mode, state, job, step, executionId, owner }: ResourceLock): string {
  const who = `${step === null ? "" : `step "${step}" of `}job "${job}"`;
  const where = `execution ${executionId}, process ${owner.pid} on ${owner.host}`;
  return `"${resource}" is ${state === "held" ? "held" : "awaited"} (${mode}) by ${who} (${where})`;
}
