import { STATUS_CODES } from "node:http";
import { readParameters, textsOf } from "../definition/parameter-texts.ts";
import { resolveParameters } from "../definition/parameters.ts";
import { BATCH_STATUSES } from "../domain/batch-status.ts";
import { JobOperationError } from "../domain/launch-errors.ts";
import type { JobStores } from "../operations/leftovers.ts";
import type { JobOperator } from "../operations/job-operator.ts";
import { registeredJob, type JobRunner } from "../operations/job-runner.ts";
import type { PrometheusMetrics } from "../operations/telemetry/prometheus.ts";
import { subjectOf } from "../operations/undo/restart.ts";
import { isUndone } from "../operations/undo/undo.ts";
import { deleteBackfillsOf } from "../repository/backfills.ts";
import { listDeliveries } from "../repository/alerts/deliveries.ts";
import { loadExecutionLog } from "../repository/history/execution-log.ts";
import { loadExecutionState, STATES } from "../repository/history/execution-state.ts";
import type { JobExplorer } from "../repository/history/job-explorer.ts";
import type { FindOpenFailures } from "../repository/history/execution-search.ts";
import { loadOuters } from "../repository/history/nesting.ts";
import { ping, type Store } from "../repository/job-repository.ts";
import { untilAborted } from "../runtime/awaitable.ts";
import { ownVersion } from "../runtime/own-package.ts";
import type { Log } from "../secrets/log.ts";
import { ANSWERS, type Answers, type Health } from "./api-types.ts";
import { backfillRequest } from "./api/backfills.ts";
import { apiError } from "./api/common.ts";
import { launchRequest } from "./api/jobs.ts";
import { PARTITION_STATES, PARTITION_STATUSES } from "./api/partitions.ts";
import { replayRequest } from "./api/rejects.ts";
import { arrivalList } from "./arrivals.ts";
import { dryRunAnswer } from "./dry-runs.ts";
import { acceptBackfill, calendarOf, requiredJob } from "./backfills.ts";
import { executionDetail } from "./execution-detail.ts";
import { executionPage, goesWith, summaryOf } from "./execution-summaries.ts";
import {
  choicesField,
  flagField,
  integerField,
  json,
  pairsField,
  readLaunch,
  textField,
  timeField,
  type QueryFields,
} from "./http.ts";
import { COMPONENTS, string, type JsonSchema } from "./json-schema.ts";
import { jobList, lockList, overview, owedList, scheduleList, workerList } from "./overview.ts";
import { reasonList, rejectPage } from "./rejects.ts";
import { partitionPage } from "./partition-page.ts";
import { rejectsCsv } from "./rejects-csv.ts";
import { startReplay } from "./replays.ts";

/** What every route works with. */
export interface Services {
  readonly store: Store;
  readonly explorer: JobExplorer;
  readonly operator: JobOperator;
  readonly runner: JobRunner;
  readonly metrics: PrometheusMetrics;
  readonly openFailures: FindOpenFailures;
  readonly readOnly: boolean;
  readonly log: Log;
}

export interface Call<Query> {
  readonly request: Request;
  /** The `{id}` of the path. */
  readonly id: number;
  readonly query: Partial<Query>;
}

/** One operation. The server and its OpenAPI description are both made from these. */
export interface Route<Answer, Query = Record<string, unknown>> {
  readonly name: string;
  readonly summary: string;
  readonly query?: QueryFields<Query>;
  readonly body?: JsonSchema;
  /** For one that does not answer with JSON. */
  readonly mediaType?: string;
  /** Default 200. */
  readonly status?: number;
  /** The statuses with which it refuses, besides those that any route may. */
  readonly refuses?: readonly number[];
  /** Whether it needs no token. */
  readonly isOpen?: true;
  answer(services: Services, call: Call<Query>): Promise<Answer | Response>;
}

/** Forgets the type of the query, which only the route's own `answer` receives. */
function route<Answer, Query = object>(definition: Route<Answer, Query>): Route<Answer> {
  return definition as unknown as Route<Answer>;
}

const DEFAULT_LIMIT = 50;
const PAGING = {
  limit: integerField(`How many to give. Default ${DEFAULT_LIMIT}.`, 1000),
  cursor: integerField("The `next` of the page before."),
};
const step = textField("Only those of this step.");
const reason = textField("Only those whose reason has this `key`.");

type Routes = { readonly [Key in keyof Answers]: Route<Answers[Key]> } & {
  readonly [Key in "GET /metrics" | "GET /api/executions/{id}/rejects.csv"]: Route<Response>;
};

const ROUTES: Routes = {
  "GET /health": route({
    name: "getHealth",
    summary: "Whether the repository answers. If it does not, the status is 503.",
    isOpen: true,
    answer: checkHealth,
  }),
  "GET /metrics": route({
    name: "getMetrics",
    summary: "The repository's metrics, for Prometheus.",
    mediaType: "text/plain",
    answer: async ({ metrics }) =>
      new Response(await metrics.text(), { headers: { "content-type": metrics.contentType } }),
  }),
  "GET /api/info": route({
    name: "getInfo",
    summary: "The server's version, repository and mode.",
    answer: async ({ store, readOnly }) => ({ version: ownVersion(), repository: store.location, readOnly }),
  }),
  "GET /api/overview": route({
    name: "getOverview",
    summary: "What awaits a restart, what is owed, what is running, and each job's recent runs.",
    answer: overview,
  }),
  "GET /api/jobs": route({
    name: "listJobs",
    summary: "The registered jobs, with the JSON Schema of their parameters.",
    answer: jobList,
  }),
  "GET /api/executions": route({
    name: "listExecutions",
    summary: "Executions, newest first.",
    query: {
      job: textField("Only those of this job."),
      instance: integerField("Only those of this instance."),
      state: choicesField("Only those whose state is one of these.", STATES),
      status: choicesField("Only those whose stored status is one of these.", BATCH_STATUSES),
      from: timeField("Only those created at this time or later."),
      to: timeField("Only those created before this time."),
      parameter: pairsField("Only those with this parameter, as name=value."),
      ...PAGING,
    },
    answer: (services, { query: { instance, parameter, cursor, limit = DEFAULT_LIMIT, ...filter } }) =>
      executionPage(services, { ...filter, instanceId: instance, parameters: parameter, before: cursor }, limit),
  }),
  "POST /api/executions": route({
    name: "launch",
    summary: "Starts a registered job, or resumes the instance that the parameters identify.",
    body: launchRequest.json,
    status: 202,
    refuses: [404, 409, 429, 504],
    async answer({ runner }, { request }) {
      const { job, parameters = {}, next } = await readLaunch(request);
      return { executionId: (await runner.start(job, parameters, { next })).executionId };
    },
  }),
  "POST /api/dry-runs": route({
    name: "dryRun",
    summary: "Runs a registered job so that nothing lasts, and answers with what it would do once it has ended.",
    query: {
      limit: integerField("Each step reads only so many records."),
      samples: integerField("How many records of each step to show. Default 3.", 100),
    },
    body: launchRequest.json,
    refuses: [404, 409, 429],
    answer: (services, { request, query }) => dryRunAnswer(services, request, query),
  }),
  "POST /api/parameter-checks": route({
    name: "checkParameters",
    summary: "Refuses parameters that the job's schema would refuse at a launch, and starts nothing.",
    body: launchRequest.json,
    refuses: [404],
    async answer({ runner }, { request }) {
      const { job: name, parameters = {} } = await readLaunch(request);
      const job = registeredJob(runner.jobs, name);
      await resolveParameters(job, await readParameters(job, textsOf([], parameters), parameters));
      return {};
    },
  }),
  "GET /api/executions/{id}": route({
    name: "getExecution",
    summary: "One execution, with its flow, steps, attempts, contexts and failures.",
    answer: (services, { id }) => executionDetail(services, id),
  }),
  "GET /api/executions/{id}/partitions": route({
    name: "listPartitions",
    summary: "The partitions as the execution left them, or has them now, by step and number.",
    query: {
      step,
      state: choicesField("Only those in these states.", PARTITION_STATES),
      status: choicesField("Only those in these statuses.", PARTITION_STATUSES),
      ...PAGING,
    },
    answer: (services, { id, query }) => partitionPage(services, id, { limit: DEFAULT_LIMIT, ...query }),
  }),
  "GET /api/executions/{id}/rejects": route({
    name: "listRejects",
    summary: "The records that the execution's instance has skipped, oldest first.",
    query: { step, reason, ...PAGING },
    answer: (services, { id, query }) => rejectPage(services, id, query, query.limit ?? DEFAULT_LIMIT),
  }),
  "GET /api/executions/{id}/reject-reasons": route({
    name: "listRejectReasons",
    summary: "How many of those records were skipped for each reason, the commonest first.",
    query: { step, limit: PAGING.limit },
    answer: (services, { id, query }) => reasonList(services, id, query, query.limit ?? DEFAULT_LIMIT),
  }),
  "GET /api/executions/{id}/rejects.csv": route({
    name: "downloadRejects",
    summary: "All those records, as a file for a spreadsheet.",
    query: { step, reason },
    mediaType: "text/csv",
    answer: ({ store }, { id, query }) => rejectsCsv(store, id, query),
  }),
  "POST /api/executions/{id}/replay": route({
    name: "replay",
    summary: "Sends the open rejects, or those that are named, through their steps again, as they are or corrected.",
    body: replayRequest.json,
    status: 202,
    refuses: [409, 429, 504],
    answer: (services, { id, request }) => startReplay(services, id, request),
  }),
  "GET /api/executions/{id}/log": route({
    name: "getLog",
    summary: "What the execution has logged, wherever it ran, with its steps' starts and ends and its failures.",
    async answer({ store }, { id }) {
      const { lines, parents, isCut } = await loadExecutionLog(store, id);
      return {
        items: lines.map(({ key, time, ...rest }) => ({
          id: key,
          time: new Date(time).toISOString(),
          ...rest,
          partitionOf: parents.get(rest.step) ?? null,
        })),
        isCut,
      };
    },
  }),
  "GET /api/executions/{id}/owed": route({
    name: "listLosses",
    summary: "What abandoning the execution would lose.",
    answer: (services, { id }) => owedList(services, id),
  }),
  "POST /api/executions/{id}/stop": route({
    name: "stop",
    summary: "Stops the execution's instance after the chunk in hand. No server starts it again by itself.",
    answer: (services, { id }) => operate(services, id, () => services.operator.stop(id)),
  }),
  "POST /api/executions/{id}/restart": route({
    name: "restart",
    summary: "Resumes the execution's instance with its parameters, if its job is registered.",
    query: { acceptLateStatement: flagField("Resumes although a statement came after its commit, and never ran.") },
    status: 202,
    refuses: [409, 429, 504],
    async answer({ store, runner }, { id, query }) {
      await loadExecutionState(store, id);
      await refuseNested(store, id);
      return { executionId: (await runner.restart(id, query)).executionId };
    },
  }),
  "POST /api/executions/{id}/abandon": route({
    name: "abandon",
    summary: "Gives the execution's instance up, so that it is never resumed.",
    query: { discard: flagField("Gives it up although unsent or acknowledged messages are lost with it.") },
    refuses: [409],
    async answer(services, { id, query }) {
      await refuseNested(services.store, id);
      const stores: JobStores = (job) => services.runner.jobs.get(job)?.stores;
      return operate(services, id, () => services.operator.abandon(id, { ...query, stores }));
    },
  }),
  "GET /api/executions/{id}/undo": route({
    name: "previewUndo",
    summary:
      "What an undo of the execution's instance would do, and its conflicts. It reads each row that was written.",
    refuses: [409],
    async answer({ store, runner, operator }, { id }) {
      await loadExecutionState(store, id);
      const preview = await operator.previewUndo(registeredJob(runner.jobs, (await subjectOf(store, id)).job), id);
      return { ...preview, expires: preview.expires?.toISOString() ?? null };
    },
  }),
  "POST /api/executions/{id}/undo": route({
    name: "undo",
    summary: "Starts or resumes the undo of the execution's instance, as an execution of its own.",
    query: {
      skipConflicts: flagField("Leaves what has been changed since as it is, where it would otherwise refuse."),
    },
    status: 202,
    refuses: [409, 429, 504],
    async answer({ store, runner }, { id, query }) {
      await loadExecutionState(store, id);
      if (!runner.undo) throw new JobOperationError("This server's runner cannot undo.");
      return { executionId: (await runner.undo(id, query)).executionId };
    },
  }),
  "POST /api/executions/{id}/redo": route({
    name: "redo",
    summary: "Starts a new instance with the parameters of one that has been undone.",
    status: 202,
    refuses: [409, 429, 504],
    async answer({ store, runner }, { id }) {
      await loadExecutionState(store, id);
      if (!runner.redo) throw new JobOperationError("This server's runner cannot redo.");
      // Nothing would start the run if the server went away during an undo that came with it.
      if (!(await isUndone(store, id)))
        throw new JobOperationError(`Execution ${id} has not been undone. Undo it first.`);
      return { executionId: (await runner.redo(id)).executionId };
    },
  }),
  "GET /api/days": route({
    name: "listDays",
    summary: "How each day of a job stands, by the parameter that names it, with the days that are missing.",
    query: {
      job: textField("The job. It is required."),
      parameter: textField("The parameter that holds the day. By default, the first that does."),
      from: timeField("The first day. By default, the start of the second month before `to`."),
      to: timeField("The last day. By default, the end of this month."),
    },
    answer: (services, { query }) => calendarOf(services, query),
  }),
  "POST /api/backfills": route({
    name: "backfill",
    summary: "Has a registered job run for a range of days or a list of values, except where that is complete.",
    body: backfillRequest.json,
    status: 202,
    refuses: [404],
    answer: (services, { request }) => acceptBackfill(services, request),
  }),
  "POST /api/backfills/cancel": route({
    name: "cancelBackfills",
    summary: "Gives up the values that a job's backfills have not started.",
    query: { job: textField("The job. It is required.") },
    answer: async ({ store }, { query }) => ({ cancelled: await deleteBackfillsOf(store, requiredJob(query.job)) }),
  }),
  "GET /api/owed": route({
    name: "listOwed",
    summary: "The ticks, files, queued launches, crashed runs, unsent messages and unpublished output that wait.",
    answer: (services) => owedList(services),
  }),
  "GET /api/schedules": route({
    name: "listSchedules",
    summary: "The schedules, each with its last and next time.",
    answer: scheduleList,
  }),
  "GET /api/arrivals": route({
    name: "listArrivals",
    summary: "The inboxes, and the files that have come to them, newest first.",
    query: {
      job: textField("Only those of this job."),
      unfinished: flagField("Only those that wait, run or have failed."),
      ...PAGING,
    },
    answer: ({ store }, { query }) => arrivalList(store, query),
  }),
  "GET /api/alerts": route({
    name: "listAlerts",
    summary: "The latest alerts, newest first, with an entry for each receiver.",
    query: { job: textField("Only those of this job."), limit: PAGING.limit },
    answer: async ({ store }, { query }) => ({
      items: (await listDeliveries(store, query)).map((each) => ({ ...each, time: each.time.toISOString() })),
    }),
  }),
  "GET /api/watermarks": route({
    name: "listWatermarks",
    summary: "How far the jobs have read their tables.",
    query: { job: textField("Only those of this job.") },
    answer: async ({ explorer }, { query }) => ({
      items: (await explorer.watermarks(query)).map((mark) => ({ ...mark, time: mark.time.toISOString() })),
    }),
  }),
  "GET /api/workers": route({
    name: "listWorkers",
    summary: "The workers that run, and those that have lately fallen silent.",
    answer: workerList,
  }),
  "GET /api/locks": route({
    name: "listLocks",
    summary: "The resources that are held or waited for.",
    answer: lockList,
  }),
};

/** To give up a nested job would leave the one around it unable to finish, and to resume it would go round that one's locks. */
async function refuseNested(store: Store, id: number): Promise<void> {
  const outer = (await loadOuters(store, [id])).get(id);
  if (!goesWith(outer)) return;
  const wayOn = outer.status === "ABANDONED" ? "has been abandoned" : "is the one to restart or abandon";
  throw new JobOperationError(
    `Execution ${id} is step "${outer.step}" of job "${outer.job}", whose execution ${outer.latestId} ${wayOn}.`,
  );
}

async function operate(
  services: Services,
  id: number,
  act: () => Promise<{ id: number }>,
): ReturnType<typeof summaryOf> {
  // This gives 404 for an unknown id, where the operator would give the same 409 as for a wrong status.
  await loadExecutionState(services.store, id);
  return summaryOf(services, (await act()).id);
}

export const MOUNTED_ROUTES = Object.entries<Route<unknown>>(ROUTES).map(([key, each]) => {
  const [method = "", path = ""] = key.split(" ");
  return { ...each, method, path, answers: (ANSWERS[key as keyof Answers] ?? string).json };
});

const HEALTH_TIMEOUT_MS = 2000;

/** Queries the repository once, without retries. The route needs no token, so it tells only up or down. */
async function checkHealth({ store }: Services): Promise<Health | Response> {
  try {
    await untilAborted(ping(store), AbortSignal.timeout(HEALTH_TIMEOUT_MS));
    return { status: "up" };
  } catch {
    return json({ status: "down" } satisfies Health, 503);
  }
}

export const OPENAPI_PATH = "/api/openapi.json";

/** The OpenAPI description of the API that is mounted at `basePath`. */
export function describeApi(basePath: string): object {
  const paths: Record<string, object> = {};
  for (const route of MOUNTED_ROUTES) {
    paths[route.path] = { ...paths[route.path], [route.method.toLowerCase()]: describeOperation(route) };
  }
  return {
    openapi: "3.1.0",
    info: {
      title: "Batchwright",
      version: ownVersion(),
      description:
        "Times are in UTC, and durations in milliseconds. Every POST has the content type application/json. " +
        "An execution's `state` is its `status`, unless that says running and its process is dead or silent.",
    },
    servers: [{ url: basePath || "/" }],
    security: [{ token: [] }],
    paths,
    components: { schemas: COMPONENTS, securitySchemes: { token: { type: "http", scheme: "bearer" } } },
  };
}

function describeOperation(route: (typeof MOUNTED_ROUTES)[number]): object {
  const { name, summary, query = {}, answers, mediaType, status = 200, refuses = [], isOpen } = route;
  const hasId = route.path.includes("{id}");
  const isPost = route.method === "POST";
  const { body = { type: "object" } } = route;
  const responses: Record<number, object> = {};
  const answersWith = (codes: readonly number[], schema: JsonSchema, type = "application/json"): void => {
    for (const code of codes) responses[code] = { description: STATUS_CODES[code], content: { [type]: { schema } } };
  };
  answersWith(isOpen ? [status, 503] : [status], answers, mediaType);
  answersWith([400, 403, ...refuses], apiError.json);
  if (!isOpen) answersWith([401, 500, 503], apiError.json);
  if (hasId) answersWith([404], apiError.json);
  if (isPost) answersWith([413, 415], apiError.json);
  return {
    operationId: name,
    summary,
    ...(isOpen && { security: [] }),
    parameters: [
      ...(hasId ? [{ name: "id", in: "path", required: true, schema: { type: "integer" } }] : []),
      ...Object.entries(query).map(([field, { description, schema, repeats = false }]) => ({
        name: field,
        in: "query",
        description,
        schema,
        explode: repeats,
      })),
    ],
    ...(isPost && { requestBody: { required: true, content: { "application/json": { schema: body } } } }),
    responses,
  };
}
