export type { Schedule, Tick } from "../definition/job.ts";
export { AutoResume } from "./auto-resume.ts";
export { createJobRunner, type JobRunner, type JobRunnerOptions, type StartedJob } from "./job-runner.ts";
export { purge, type PurgeOptions, type PurgeReport, type RetentionPolicy } from "./purge.ts";
export { listSchedules, type ScheduleState, Scheduler, type SchedulerOptions } from "./scheduler.ts";
export { supervise, type SuperviseOptions, type Supervisor } from "./supervise.ts";
export { openTelemetry, type OpenTelemetryOptions } from "./telemetry/open-telemetry.ts";
export { PrometheusMetrics } from "./telemetry/prometheus.ts";
