import type { DryRunOptions } from "../engine/dry-run/dry-run-options.ts";
import { DryRunRefusedError } from "../errors/errors.ts";
import type * as Api from "./api-types.ts";
import { failureView } from "./execution-summaries.ts";
import { readLaunch } from "./http.ts";
import type { Services } from "./routes.ts";

/** The dry run lasts as long as its request, and a client that goes away ends it. */
export async function dryRunAnswer(
  { runner }: Services,
  request: Request,
  options: Pick<DryRunOptions, "limit" | "samples">,
): Promise<Api.DryRun> {
  const { job: name, parameters = {}, next } = await readLaunch(request);
  if (!runner.dryRun) throw new DryRunRefusedError("This server's job runner makes no dry runs.");
  const report = await runner.dryRun(name, parameters, { ...options, next, signal: request.signal });
  const { job, status, exitCode, limit, files } = report;
  // The cast holds because a report has its records in their JSON form.
  const steps = report.steps.map(
    ({ partition, ...step }) => ({ ...step, partitionOf: partition?.step ?? null }) as Api.DryRunStep,
  );
  return { job, status, exitCode, limit, steps, files, failures: report.failures.map(failureView) };
}
