import { describeFailure, withoutContent } from "../../domain/failure.ts";
import { sql } from "../../domain/sql.ts";
import { totalSkips } from "../../domain/step-execution.ts";
import type { Store } from "../job-repository.ts";
import { COUNT_COLUMNS, decodeFailure, toCounts, toDate, type CountsRow } from "../rows.ts";
import { hasLostOwner, loadExecutionState, type ExecutionState } from "./execution-state.ts";
import { loadLogLines, SHOWN_LINES, STORED_LEVELS, type LogLine } from "./log-lines.ts";

export interface ExecutionLog {
  /** Oldest first. */
  readonly lines: readonly LogLine[];
  /** For each partition that a line names, its step. */
  readonly parents: ReadonlyMap<string | null, string>;
  /** Whether earlier lines are left out. */
  readonly isCut: boolean;
}

/**
 * What an execution has logged, between the starts and the ends of its steps. Those, and its failures, are told from the
 * rows that it stores anyway, so a job that logs nothing writes nothing for its log.
 */
export async function loadExecutionLog(store: Store, id: number): Promise<ExecutionLog> {
  const execution = await loadExecutionState(store, id);
  const { instanceId, job, status, state, exitCode, startTime, endTime, ranUntil } = execution;
  const stored: LogLine[][] = [];
  for (const level of STORED_LEVELS) stored.push(await loadLogLines(store, id, level));
  const steps = await loadStepRows(store, id, instanceId);
  const shownSteps = steps.slice(0, SHOWN_LINES);
  const failures = await loadFailureLines(store, id, endTime?.getTime());

  // Within one millisecond the earlier step comes first, and its own lines keep the order in which they are listed here.
  const lastRuns = new Map<string | null, number>(shownSteps.toReversed().map((step) => [step.name, step.id]));
  const logged = stored.flatMap((each) => each.slice(0, SHOWN_LINES)).sort((a, b) => (a.key < b.key ? -1 : 1));
  const lines = [
    ...shownSteps.map((step) => ({ line: startOf(step), rank: step.id })),
    ...[...logged, ...failures].map((line) => ({ line, rank: lastRuns.get(line.step) ?? Number.MAX_SAFE_INTEGER })),
    ...shownSteps.flatMap((step) => endOf(step).map((line) => ({ line, rank: step.id }))),
  ]
    .sort((a, b) => a.line.time - b.line.time || a.rank - b.rank)
    .map(({ line }) => line);
  const ofJob = (key: string, time: Date, level: LogLine["level"], what: string): LogLine => ({
    key,
    time: time.getTime(),
    level,
    step: null,
    message: `Job "${job}" ${what}.`,
  });
  return {
    lines: [
      ofJob("start", startTime, "info", "started"),
      ...lines,
      ...(endTime ? [ofJob("end", endTime, levelOf(status), `ended as ${outcomeOf(status, exitCode)}`)] : []),
      ...(hasLostOwner(execution)
        ? [ofJob("lost", ranUntil, "error", state === "CRASHED" ? "has crashed" : "has gone silent")]
        : []),
    ],
    parents: await loadParents(store, execution, shownSteps.at(-1)?.id ?? 0),
    isCut: [...stored, steps].some(({ length }) => length > SHOWN_LINES),
  };
}

interface StepRow extends CountsRow {
  readonly id: number;
  readonly name: string;
  readonly status: string;
  readonly code: string | null;
  readonly started: string;
  readonly ended: string | null;
  /** 1 for a partitioned step, whose counts are those of all attempts. Its partitions tell their own. */
  readonly divided: number;
}

/** The last steps and partitions, newest first. */
function loadStepRows({ database, tables }: Store, id: number, instanceId: number): Promise<StepRow[]> {
  return database.query<StepRow>(sql`
    select step_execution_id as id, step_name as name, status as status, exit_code as code,
      coalesce(start_time, create_time) as started, end_time as ended, ${COUNT_COLUMNS},
      case when step_name in (
        select p.parent_name from ${tables.partition} p where p.job_instance_id = ${instanceId}) then 1 else 0 end as divided
    from ${tables.step} where job_execution_id = ${id} order by step_execution_id desc limit ${SHOWN_LINES + 1}`);
}

/** Of the partitions that have logged, or whose runs have the id `firstShown` or a later one. */
async function loadParents(
  { database, tables }: Store,
  { id, instanceId }: ExecutionState,
  firstShown: number,
): Promise<Map<string, string>> {
  const rows = await database.query<{ name: string; parent: string }>(sql`
    select distinct p.step_name as name, parent_name as parent from ${tables.partition} p join (
      select step_name from ${tables.logLine} where job_execution_id = ${id} union
      select step_name from ${tables.step} where job_execution_id = ${id} and step_execution_id + 0 >= ${firstShown}) named
    on p.job_instance_id = ${instanceId} and p.step_name = named.step_name`);
  return new Map(rows.map(({ name, parent }) => [name, parent]));
}

function startOf({ id, name, started }: StepRow): LogLine {
  return { key: `start ${id}`, time: toDate(started).getTime(), level: "info", step: name, message: "Step started." };
}

function endOf(row: StepRow): LogLine[] {
  const { id, name, status, code, ended, read, written, filtered } = row;
  if (ended === null) return [];
  const skipped = totalSkips(toCounts(row));
  const counts =
    !row.divided && read + skipped > 0
      ? `: ${read} read, ${written} written, ${filtered} filtered, ${skipped} skipped`
      : "";
  const message = `Step ended as ${outcomeOf(status, code)}${counts}.`;
  return [{ key: `end ${id}`, time: toDate(ended).getTime(), level: levelOf(status), step: name, message }];
}

const SHOWN_FAILURES = 100;

/** A failure has no time of its own, so it stands at the end of its step, or else of the job. */
async function loadFailureLines({ database, tables }: Store, id: number, jobEnded = Date.now()): Promise<LogLine[]> {
  const rows = await database.query<{ id: number; detail: string; ended: string | null }>(sql`
    select f.failure_id as id, f.detail as detail, s.end_time as ended
    from ${tables.failure} f left join ${tables.step} s on s.step_execution_id = f.step_execution_id
    where f.job_execution_id = ${id} order by f.failure_id desc limit ${SHOWN_FAILURES}`);
  return rows.reverse().map((row) => {
    const { step = null, ...failure } = withoutContent(decodeFailure(row));
    const time = row.ended === null ? jobEnded : toDate(row.ended).getTime();
    return { key: `failure ${row.id}`, time, level: "error", step, message: describeFailure(failure) };
  });
}

function levelOf(status: string): LogLine["level"] {
  return status === "COMPLETED" ? "info" : status === "FAILED" ? "error" : "warn";
}

function outcomeOf(status: string, code: string | null): string {
  return code === null || code === status ? status : `${status} (${code})`;
}
