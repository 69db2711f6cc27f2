import type { DryRunReport, DryRunStep } from "../../domain/dry-run.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import { findExecution, loadExecution } from "../../repository/history/executions.ts";
import type { Store } from "../../repository/job-repository.ts";
import type { FileOverlay } from "../../stores/file-overlay.ts";
import type { Samples } from "./samples.ts";

interface Findings {
  readonly samples: Samples;
  readonly overlay: FileOverlay;
  readonly limit: number | undefined;
}

const NO_SAMPLES = { note: null, rejects: [], samples: [], rows: [] };

export async function reportOf(
  scratch: Store,
  id: number,
  { samples, overlay, limit }: Findings,
): Promise<DryRunReport> {
  const outermost = await loadExecution(scratch, id);
  const executions: JobExecution[] = [outermost];
  // The repository is the dry run's own, so the executions that follow are those of its nested jobs.
  for (let nested; (nested = await findExecution(scratch, id + executions.length));) executions.push(nested);
  const all = executions.flatMap(({ instance, steps }) => steps.map((step) => ({ ...step, instance })));
  const shown = new Set<object>();
  const steps = all
    .sort((a, b) => a.id - b.id)
    .map(({ instance, name, partition, status, exitStatus, read, written, filtered, skipped }): DryRunStep => {
      const { found } = samples.of({ instanceId: instance.id, name, parent: partition?.step });
      const own = shown.has(found) ? NO_SAMPLES : found;
      shown.add(found);
      const identity = { job: instance.jobName, name, ...(partition && { partition }) };
      return { ...identity, status, exitCode: exitStatus.code, read, written, filtered, skipped, ...own };
    });
  const { instance, status, exitStatus, failures } = outermost;
  const ending = { job: instance.jobName, status, exitCode: exitStatus.code };
  return { ...ending, limit: limit ?? null, steps, files: overlay.changes, failures };
}
