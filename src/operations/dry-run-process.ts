import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import type { DryRunReport } from "../domain/dry-run.ts";
import { BatchError } from "../errors/errors.ts";
import { pipeInto } from "./piped-parameters.ts";

/** What `run --dry-run --json` prints: a report, or else why there is none. */
export type DryRunResult =
  | (DryRunReport & { readonly dryRun: true })
  | {
      readonly dryRun?: undefined;
      readonly executionId: number | null;
      readonly error: { readonly code: string; readonly message: string };
    };

interface ProcessOptions {
  /** Changes to this process's environment. */
  readonly env: Readonly<Record<string, string | undefined>>;
  /** Packed parameters, for its standard input. */
  readonly input: string;
  readonly signal: AbortSignal | undefined;
}

/** Runs Node with `args`, and waits for the result. It has no log file, and may be killed at any time, since nothing of it lasts. */
export async function dryRunProcess(
  args: readonly string[],
  { env, input, signal }: ProcessOptions,
): Promise<DryRunResult> {
  const child = spawn(process.execPath, args, {
    windowsHide: true,
    stdio: ["pipe", "pipe", "ignore"],
    env: { ...process.env, ...env },
  });
  const kill = (): void => void child.kill("SIGKILL");
  if (signal?.aborted) kill();
  signal?.addEventListener("abort", kill);
  process.on("exit", kill);
  try {
    pipeInto(child, input);
    const [printed] = await Promise.all([text(child.stdout), once(child, "close")]);
    if (signal?.aborted) throw new BatchError("CANCELLED", "The dry run was cancelled.");
    if (child.signalCode === null && printed !== "") return JSON.parse(printed) as DryRunResult;
    const how = child.signalCode ?? `exit code ${child.exitCode}`;
    throw new BatchError("EXITED_EARLY", `The dry run's process ended with ${how} before it had a report.`);
  } finally {
    signal?.removeEventListener("abort", kill);
    process.off("exit", kill);
  }
}
