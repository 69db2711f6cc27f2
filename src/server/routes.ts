import { STATUS_CODES } from "node:http";
import { BATCH_STATUSES } from "../domain/batch-status.ts";
import type { JobOperator } from "../operations/job-operator.ts";
import type { JobRunner } from "../operations/job-runner.ts";
import type { PrometheusMetrics } from "../operations/telemetry/prometheus.ts";
import { loadExecutionState, STATES } from "../repository/history/execution-state.ts";
import type { JobExplorer } from "../repository/history/job-explorer.ts";
import type { FindOpenFailures } from "../repository/history/execution-search.ts";
import { ping, type Store } from "../repository/job-repository.ts";
import { untilAborted } from "../runtime/awaitable.ts";
import { ownPackage } from "../runtime/own-package.ts";
import { ANSWERS, apiError, launchRequest, PARTITION_STATUSES, type Answers, type Health } from "./api-types.ts";
import { executionDetail, partitionPage } from "./execution-detail.ts";
import { executionPage, rejectView, summaryOf } from "./execution-summaries.ts";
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
import { jobList, lockList, overview, scheduleList, workerList } from "./overview.ts";
import { rejectsCsv } from "./rejects-csv.ts";

/** What every route works with. */
export interface Services {
  readonly store: Store;
  readonly explorer: JobExplorer;
  readonly operator: JobOperator;
  readonly runner: JobRunner;
  readonly metrics: PrometheusMetrics;
  readonly openFailures: FindOpenFailures;
  readonly readOnly: boolean;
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
    answer: async ({ store, readOnly }) => ({ version: ownPackage().version, repository: store.location, readOnly }),
  }),
  "GET /api/overview": route({
    name: "getOverview",
    summary: "What awaits a restart, what is running, and each job's recent runs.",
    answer: overview,
  }),
  "GET /api/jobs": route({
    name: "listJobs",
    summary: "The registered jobs, with the JSON Schema of their parameters.",
    answer: async (services) => jobList(services),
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
    summary: "Starts a registered job in a process of its own, or resumes the instance that the parameters identify.",
    body: launchRequest.json,
    status: 202,
    refuses: [404, 409, 429, 504],
    async answer({ runner }, { request }) {
      const { job, parameters = {}, next } = await readLaunch(request);
      return { executionId: (await runner.start(job, parameters, { next })).executionId };
    },
  }),
  "GET /api/executions/{id}": route({
    name: "getExecution",
    summary: "One execution, with its flow, steps, attempts, contexts and failures.",
    answer: (services, { id }) => executionDetail(services, id),
  }),
  "GET /api/executions/{id}/partitions": route({
    name: "listPartitions",
    summary: "The partitions of the execution's instance, by step and number.",
    query: { step, status: choicesField("Only those in these statuses.", PARTITION_STATUSES), ...PAGING },
    answer: (services, { id, query }) => partitionPage(services, id, { limit: DEFAULT_LIMIT, ...query }),
  }),
  "GET /api/executions/{id}/rejects": route({
    name: "listRejects",
    summary: "The records that the execution's instance has skipped, oldest first.",
    query: { step, ...PAGING },
    async answer({ store, explorer }, { id, query }) {
      const { items, next = null } = await explorer.rejects((await loadExecutionState(store, id)).instanceId, query);
      return { items: items.map(rejectView), next };
    },
  }),
  "GET /api/executions/{id}/rejects.csv": route({
    name: "downloadRejects",
    summary: "All those records, as a file for a spreadsheet.",
    query: { step },
    mediaType: "text/csv",
    answer: (services, { id, query }) => rejectsCsv(services, id, query.step),
  }),
  "POST /api/executions/{id}/stop": route({
    name: "stop",
    summary: "Asks an execution to stop after the chunk in hand. One that has ended is left as it is.",
    answer: (services, { id }) => operate(services, id, "stop"),
  }),
  "POST /api/executions/{id}/restart": route({
    name: "restart",
    summary: "Resumes the execution's instance with its parameters, if its job is registered.",
    query: { acceptLateStatement: flagField("Resumes although a statement came after its commit, and never ran.") },
    status: 202,
    refuses: [409, 429, 504],
    answer: async ({ runner }, { id, query }) => ({ executionId: (await runner.restart(id, query)).executionId }),
  }),
  "POST /api/executions/{id}/abandon": route({
    name: "abandon",
    summary: "Gives the execution's instance up, so that it is never resumed.",
    refuses: [409],
    answer: (services, { id }) => operate(services, id, "abandon"),
  }),
  "GET /api/schedules": route({
    name: "listSchedules",
    summary: "The schedules, each with its last and next time.",
    answer: scheduleList,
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

async function operate(services: Services, id: number, action: "stop" | "abandon"): ReturnType<typeof summaryOf> {
  // This gives 404 for an unknown id, where the operator would give the same 409 as for a wrong status.
  await loadExecutionState(services.store, id);
  await services.operator[action](id);
  return summaryOf(services, id);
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
      version: ownPackage().version,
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
