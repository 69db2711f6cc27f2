import type { JobOperator } from "../operations/job-operator.ts";
import type { JobRunner } from "../operations/job-runner.ts";
import type { PrometheusMetrics } from "../operations/telemetry/prometheus.ts";
import type { JobExplorer } from "../repository/history/job-explorer.ts";
import type { Store } from "../repository/job-repository.ts";
import type { OpenFailures } from "../repository/history/open-failures.ts";

/** What every route works with. */
export interface Services {
  readonly store: Store;
  readonly explorer: JobExplorer;
  readonly operator: JobOperator;
  readonly runner: JobRunner;
  readonly metrics: PrometheusMetrics;
  readonly openFailures: OpenFailures;
  readonly readOnly: boolean;
}
