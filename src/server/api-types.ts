// What the HTTP API sends and takes. Each shape is written once, in `api/`, as the schema from which both its type and its
// OpenAPI description follow. Nothing there needs Node, so that a browser's program can use the types.
// A time is an ISO 8601 string in UTC, a duration is in milliseconds, and what is not known is null.
import { alertDelivery } from "./api/alerts.ts";
import { arrivals } from "./api/arrivals.ts";
import { calendar } from "./api/backfills.ts";
import { items, page } from "./api/common.ts";
import { dryRun } from "./api/dry-run.ts";
import { detail } from "./api/execution-detail.ts";
import { summary } from "./api/execution-summary.ts";
import { job, launched } from "./api/jobs.ts";
import { executionLog } from "./api/log.ts";
import { overview, owed, schedule } from "./api/overview.ts";
import { partition } from "./api/partitions.ts";
import { rejectPage, rejectReasons } from "./api/rejects.ts";
import { lock, watermark, worker } from "./api/resources.ts";
import { health, info } from "./api/server.ts";
import { undoPreview } from "./api/undo.ts";
import { integer, object, type TypeOf } from "./json-schema.ts";

export type { AlertDelivery } from "./api/alerts.ts";
export type { Arrival, Arrivals, Inbox } from "./api/arrivals.ts";
export type {
  ApiError,
  Counts,
  Items,
  Json,
  NamedValue,
  Page,
  Phase,
  Process,
  Run,
  State,
  Status,
  Time,
} from "./api/common.ts";
export type { DryRun, DryRunStep } from "./api/dry-run.ts";
export type {
  ErrorRecord,
  ExecutionDetail,
  Failure,
  Flow,
  FlowEdge,
  FlowNode,
  MainFailure,
  Sample,
  Step,
  StepRun,
  Way,
} from "./api/execution-detail.ts";
export type { Action, ExecutionSummary, Parameter, Progress } from "./api/execution-summary.ts";
export type { LaunchRequest, Launched, RegisteredJob } from "./api/jobs.ts";
export type { ExecutionLog, LogLine } from "./api/log.ts";
export type { JobOverview, Overview, Owed, Schedule } from "./api/overview.ts";
export type { Partition, PartitionState, PartitionStatus } from "./api/partitions.ts";
export type { Reject, RejectPage, RejectReason, RejectReasons, ReplayRequest } from "./api/rejects.ts";
export type { BackfillRequest, Calendar, Day } from "./api/backfills.ts";
export type { Lock, Watermark, Worker } from "./api/resources.ts";
export type { Health, Info } from "./api/server.ts";
export type { UndoPreview } from "./api/undo.ts";

/** The JSON that each route answers with. Paths are relative to where the handler is mounted. */
export type Answers = { [Route in keyof typeof ANSWERS]: TypeOf<(typeof ANSWERS)[Route]> };
export const ANSWERS = {
  "GET /health": health,
  "GET /api/info": info,
  "GET /api/overview": overview,
  "GET /api/jobs": items(job),
  /** Takes `job`, `status` (a list with commas), `from`, `to`, `parameter` (`name=value`, repeatable), `instance`. */
  "GET /api/executions": page(summary),
  "POST /api/executions": launched,
  /** Takes `limit` and `samples`. */
  "POST /api/dry-runs": dryRun,
  "POST /api/parameter-checks": object({}),
  "GET /api/executions/{id}": detail,
  /** Takes `step`, `state` and `status`. */
  "GET /api/executions/{id}/partitions": page(partition),
  /** Takes `step` and `reason`. */
  "GET /api/executions/{id}/rejects": rejectPage,
  "GET /api/executions/{id}/reject-reasons": rejectReasons,
  "POST /api/executions/{id}/replay": launched,
  "GET /api/executions/{id}/log": executionLog,
  "GET /api/executions/{id}/owed": items(owed),
  "POST /api/executions/{id}/stop": summary,
  "POST /api/executions/{id}/restart": launched,
  "POST /api/executions/{id}/abandon": summary,
  "GET /api/executions/{id}/undo": undoPreview,
  "POST /api/executions/{id}/undo": launched,
  "POST /api/executions/{id}/redo": launched,
  /** Takes `job`, `parameter`, `from` and `to`. */
  "GET /api/days": calendar,
  "POST /api/backfills": object({ values: integer }),
  "POST /api/backfills/cancel": object({ cancelled: integer }),
  "GET /api/owed": items(owed),
  "GET /api/schedules": items(schedule),
  "GET /api/arrivals": arrivals,
  "GET /api/workers": items(worker),
  "GET /api/locks": items(lock),
  "GET /api/watermarks": items(watermark),
  "GET /api/alerts": items(alertDelivery),
};
